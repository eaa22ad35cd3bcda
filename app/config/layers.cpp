// Lays flags over the environment, and that over the configuration.

#include "config/config_file.hpp"
#include "dagferry/text.hpp"
#include "support/strings.hpp"

namespace dagferry::app {
namespace {

std::string variable_of(const Invocation& invocation, const std::string& name) {
  const auto found = invocation.environment.find(name);
  return found == invocation.environment.end() ? "" : found->second;
}

Result<std::string> default_repo(const Invocation& invocation) {
  if (const std::string data = variable_of(invocation, "XDG_DATA_HOME"); data.starts_with('/'))
    return data + "/dagferry";
  if (const std::string home = variable_of(invocation, "HOME"); !home.empty())
    return home + "/.local/share/dagferry";
  return fail(ErrorCode::invalid_argument, "HOME is not set, so give the repo with --repo");
}

// A configuration that is named can name the repo. Otherwise the repo holds the configuration.
Result<ConfigFile> find_repo_and_config(const Invocation& invocation, Arguments& arguments) {
  const std::string home = variable_of(invocation, "HOME");
  if (arguments.repo.empty()) arguments.repo = variable_of(invocation, "DAGFERRY_REPO");
  if (arguments.config.empty()) arguments.config = variable_of(invocation, "DAGFERRY_CONFIG");
  if (!arguments.config.empty()) {
    ConfigFile config = TRY(ConfigFile::read(invocation.folder / arguments.config, home));
    if (arguments.repo.empty()) arguments.repo = config.repo;
    if (arguments.repo.empty()) arguments.repo = TRY(default_repo(invocation));
    return config;
  }
  if (arguments.repo.empty()) arguments.repo = TRY(default_repo(invocation));
  const std::filesystem::path path = invocation.folder / arguments.repo / "config.toml";
  std::error_code absent;
  if (!std::filesystem::exists(std::filesystem::symlink_status(path, absent))) return ConfigFile();
  if (arguments.command == Command::serve && std::filesystem::file_size(path, absent) == 0) {
    return fail(
        ErrorCode::invalid_argument,
        "{} is empty, so its access rules may have been lost; write them again, or delete the file",
        escape(path.native()));
  }
  arguments.config = path;
  ConfigFile config = TRY(ConfigFile::read(path, home));
  if (config.repo.empty()) return config;
  return fail(
      ErrorCode::invalid_argument,
      "{} lies in a repo, and so cannot name one; remove 'repo', or give the file with --config",
      escape(path.native()));
}

// An empty variable counts as unset, except that an empty allow-list must not let everyone in.
std::optional<std::vector<std::string>> values_in_environment(const Setting& setting,
                                                              const Invocation& invocation) {
  const auto found = invocation.environment.find(setting.variable());
  if (found == invocation.environment.end() || (found->second.empty() && setting.name != "allow"))
    return std::nullopt;
  if (!setting.is_list()) return std::vector{found->second};
  return split(found->second, setting.is_path() ? ":" : ", \t\n");
}

void take_token(const Layer& flags, const Invocation& invocation, const std::string& option,
                const std::string& name, TokenSource& source) {
  using enum TokenSource::Origin;
  const auto found = invocation.environment.find(name);
  if (flags.contains(option)) {
    source.origin = flag;
  } else if (found != invocation.environment.end()) {
    source = {.value = found->second, .origin = variable};
  } else if (!variable_of(invocation, name + "_FILE").empty()) {
    source.origin = variable;
  }
}

}  // namespace

Result<void> apply_settings(const Layer& flags, const Invocation& invocation,
                            Arguments& arguments) {
  const Layer configured =
      TRY(find_repo_and_config(invocation, arguments)).for_command(arguments.command);
  for (const Setting& setting : settings()) {
    if (!setting.applies_to(arguments.command)) continue;
    const auto apply = [&](const std::vector<std::string>& values, const std::string& origin) {
      const Result<void> applied = setting.set(arguments, values);
      return applied ? applied : fail(origin, applied.error());
    };
    if (const auto flag = flags.find(setting.name); flag != flags.end()) {
      TRY(apply(flag->second, setting.name == "paths" ? "PATH" : "--" + setting.name));
    } else if (const auto values = values_in_environment(setting, invocation)) {
      TRY(apply(*values, setting.variable()));
    } else if (const auto key = configured.find(setting.name); key != configured.end()) {
      TRY(apply(key->second, escape(arguments.config)));
    }
  }
  take_token(flags, invocation, "token-file", "DAGFERRY_TOKEN", arguments.token);
  take_token(flags, invocation, "admin-token-file", "DAGFERRY_ADMIN_TOKEN", arguments.admin_token);
  if (flags.contains("inbox") && arguments.accept_push.empty())
    return fail(ErrorCode::invalid_argument, "--inbox requires --accept-push");
  if (flags.contains("on-receive") && arguments.accept_push.empty())
    return fail(ErrorCode::invalid_argument, "--on-receive requires --accept-push");
  if (flags.contains("inbox-per-sender") && arguments.inbox.empty())
    return fail(ErrorCode::invalid_argument, "--inbox-per-sender requires --inbox");
  return {};
}

}  // namespace dagferry::app
