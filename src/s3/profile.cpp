#include "s3/profile.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/os/file_system.hpp"
#include "base/text.hpp"

namespace dagferry::s3 {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr std::size_t profile_bytes_max = 1 << 20;
constexpr std::chrono::seconds process_timeout{30};

std::string variable(const char* name) {
  const char* value = ::secure_getenv(name);
  return value == nullptr ? "" : std::string(trim(value));
}

std::string first_given(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if_not(values, &std::string::empty);
  return found == values.end() ? "" : *found;
}

// Returns whether the file has the section.
Result<bool> read_section(const std::string& path, const std::string& name, Settings& settings) {
  const FileResult<File> file = posix_file_system().open(path, O_RDONLY);
  if (!file && file.error().code == ErrorCode::not_found) return false;
  if (!file) return std::unexpected<Error>(file.error());
  const std::string text = to_utf8(as_text(TRY(file->read_at(0, profile_bytes_max)).view()));
  bool is_inside = false;
  bool was_found = false;
  for (std::string_view line : split(text, "\r\n")) {
    line = trim(line);
    const std::size_t equals = line.find('=');
    if (line.starts_with('[')) {
      const auto words = split(line.substr(1, line.find(']') - 1), " \t\"");
      is_inside =
          !words.empty() && words.back() == name && (words.size() == 1 || words[0] == "profile");
      was_found = was_found || is_inside;
    } else if (is_inside && equals != std::string_view::npos) {
      settings[lower_case(trim(line.substr(0, equals)))] = trim(line.substr(equals + 1));
    }
  }
  return was_found;
}

Result<std::string> read_until_end(const Descriptor& pipe) {
  const Instant deadline = std::chrono::steady_clock::now() + process_timeout;
  std::string output;
  for (std::array<char, 4096> piece{}; output.size() < profile_bytes_max;) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    pollfd readable{pipe.get(), POLLIN, 0};
    if (left.count() <= 0) break;
    if (::poll(&readable, 1, static_cast<int>(left.count())) <= 0) continue;
    const ssize_t count = ::read(pipe.get(), piece.data(), piece.size());
    if (count <= 0) return output;
    output.append(piece.data(), static_cast<std::size_t>(count));
  }
  return fail(ErrorCode::unavailable, "the credential_process did not end within {}",
              format_duration(process_timeout));
}

Result<std::string> output_of(std::string command) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_system("cannot make a pipe", errno);
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> words{shell.data(), flag.data(), command.data(), nullptr};
  pid_t child = 0;
  const int error = ::posix_spawn(&child, shell.c_str(), &actions, nullptr, words.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail_system("cannot run the credential_process", error);
  writing = Descriptor();
  Result<std::string> output = read_until_end(reading);
  // Its output alone says whether it has worked.
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return output;
}

Result<void> ask_process(const std::string& command, Profile& profile) {
  const auto answer = nlohmann::json::parse(TRY(output_of(command)), nullptr, false);
  const auto field = [&answer](const char* name) {
    return answer.contains(name) && answer[name].is_string() ? answer[name].get<std::string>() : "";
  };
  profile.key_id = field("AccessKeyId");
  profile.secret_key = field("SecretAccessKey");
  profile.session_token = field("SessionToken");
  profile.expires = parse_timestamp(field("Expiration"));
  if (!profile.key_id.empty()) return {};
  return fail(ErrorCode::unavailable, "the credential_process printed no JSON with an AccessKeyId");
}

Result<void> find_credentials(Settings& settings, Profile& profile) {
  profile.key_id = variable("AWS_ACCESS_KEY_ID");
  profile.secret_key = variable("AWS_SECRET_ACCESS_KEY");
  profile.session_token = variable("AWS_SESSION_TOKEN");
  if (!profile.key_id.empty()) return {};
  profile.key_id = settings["aws_access_key_id"];
  profile.secret_key = settings["aws_secret_access_key"];
  profile.session_token = settings["aws_session_token"];
  if (!profile.key_id.empty()) return {};
  if (settings.contains("credential_process"))
    return ask_process(settings["credential_process"], profile);
  if (!settings.contains("role_arn") && !settings.contains("sso_session")) return {};
  return fail(ErrorCode::unsupported,
              "the AWS profile needs a role or a single sign-on; use a profile whose "
              "credential_process runs 'aws configure export-credentials'");
}

}  // namespace

Result<Profile> Profile::load() {
  const std::string name = first_given({variable("AWS_PROFILE"), "default"});
  const std::string folder = variable("HOME") + "/.aws/";
  Settings settings;
  const bool is_configured = TRY(
      read_section(first_given({variable("AWS_CONFIG_FILE"), folder + "config"}), name, settings));
  const bool has_keys = TRY(
      read_section(first_given({variable("AWS_SHARED_CREDENTIALS_FILE"), folder + "credentials"}),
                   name, settings));
  if (name != "default" && !is_configured && !has_keys)
    return fail(ErrorCode::invalid_argument, "there is no AWS profile {}", quote(name));

  Profile profile{first_given({variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"),
                               settings["endpoint_url"]}),
                  first_given({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"),
                               settings["region"], "us-east-1"}),
                  first_given({variable("AWS_CA_BUNDLE"), settings["ca_bundle"]})};
  while (profile.endpoint.ends_with('/')) profile.endpoint.pop_back();
  const std::string& endpoint = profile.endpoint;
  if (!endpoint.empty() && (endpoint.contains('@') ||
                            !(endpoint.starts_with("http://") || endpoint.starts_with("https://"))))
    return fail(ErrorCode::invalid_argument, "the S3 endpoint is written like https://HOST:PORT");
  TRY(find_credentials(settings, profile));
  if (profile.key_id.empty() || !profile.secret_key.empty()) return profile;
  return fail(ErrorCode::invalid_argument, "the AWS credentials have a key ID, and no secret key");
}

std::optional<Time> parse_timestamp(const std::string& text) {
  std::tm parts{};
  if (::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) == nullptr) return std::nullopt;
  std::tm zone{};
  const std::size_t sign = text.find_first_of("+-", text.find('T'));
  if (sign != std::string::npos) ::strptime(text.substr(sign).c_str(), "%z", &zone);
  return Time(std::chrono::seconds(::timegm(&parts) - zone.tm_gmtoff));
}

}  // namespace dagferry::s3
