#include "config/config_file.hpp"

#include <toml++/toml.h>

#include <algorithm>

#include "api/values.hpp"
#include "dagferry/address.hpp"
#include "dagferry/text.hpp"
#include "support/stream.hpp"
#include "support/strings.hpp"

namespace dagferry::app {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t config_bytes_max = 4 << 20;
constexpr std::array<std::pair<std::string_view, Command>, 3> section_names{
    {{"serve", Command::serve}, {"get", Command::get}, {"push", Command::push}}};

Result<std::string> read_config_text(const fs::path& path) {
  const Descriptor file = TRY(Descriptor::open(path, O_RDONLY));
  if (std::error_code gone; !fs::is_regular_file(path, gone) && path != "/dev/null") {
    return fail(ErrorCode::invalid_argument,
                "{} must be a plain file, because it is read more than once", quote(path.native()));
  }
  std::string content =
      TRY(Stream(file.get(), quote(path.native()), {}).read(config_bytes_max + 1));
  if (content.size() <= config_bytes_max) return content;
  return fail(ErrorCode::invalid_argument, "{} is larger than {}", quote(path.native()),
              format_size(config_bytes_max));
}

class ConfigReader {
 public:
  ConfigReader(fs::path path, std::string home) : path_(std::move(path)), home_(std::move(home)) {}

  Result<ConfigFile> read(const std::string& text) && {
    if (!is_utf8(text) || text.contains('\0'))
      return fail(ErrorCode::invalid_argument,
                  "{} is not UTF-8, as TOML has to be; save it as that", quote(path_.native()));
    toml::table top;
    try {
      top = toml::parse(text);
    } catch (const toml::parse_error& error) {
      return fail_at(error.source(), escape(error.description()) + advice_on(text, error.source()));
    }
    for (const auto& [key, value] : top) TRY(read_top(key, value));
    return std::move(config_);
  }

 private:
  [[nodiscard]] std::unexpected<Error> fail_at(const toml::source_region& place,
                                               std::string_view message) const {
    return fail(ErrorCode::invalid_argument, "{}, line {}: {}", escape(path_.native()),
                place.begin.line, message);
  }

  // The usual slips: a value without quotes, a flag's dashes, a colon as in YAML.
  static std::string advice_on(std::string_view text, const toml::source_region& place) {
    for (std::size_t line = 1; line < place.begin.line && text.contains('\n'); ++line)
      text.remove_prefix(text.find('\n') + 1);
    const std::string_view line = text.substr(0, text.find('\n'));
    if (trim(line).starts_with('[') || line.contains('"')) return "";
    return "; write a setting as name = \"value\", with the quotes";
  }

  static std::string name_of(const toml::key& key) {
    std::string name(key.str());
    std::ranges::replace(name, '_', '-');
    return name;
  }

  Result<void> read_top(const toml::key& key, const toml::node& value) {
    const toml::table* table = value.as_table();
    if (key.str() == "repo") {
      if (!value.is_string() || value.value_or(std::string()).empty())
        return fail_at(value.source(), "'repo' takes a folder, in quotes");
      config_.repo = resolve(value.value_or(std::string()));
      return {};
    }
    if (table == nullptr) return read_setting(key, value, Command::serve, config_.shared);
    const auto* section =
        std::ranges::find(section_names, key.str(), &std::pair<std::string_view, Command>::first);
    if (section == section_names.end()) {
      return fail_at(
          key.source(),
          fmt::format("there is no section {}; use [serve], [get] or [push]", quote(key.str())));
    }
    for (const auto& [inner_key, inner] : *table)
      TRY(read_setting(inner_key, inner, section->second, config_.sections[section->second]));
    return {};
  }

  [[nodiscard]] std::unexpected<Error> fail_unknown(const toml::key& key) const {
    if (key.str() == "repo") return fail_at(key.source(), "'repo' belongs above the first section");
    std::vector<std::string_view> names{"repo"};
    for (const Setting& setting : settings()) names.push_back(setting.name);
    std::string advice = api::suggest(name_of(key), names);
    if (advice.empty()) advice = "; the keys are the flags in 'dagferry serve --help'";
    return fail_at(key.source(), fmt::format("there is no key {}{}", quote(key.str()), advice));
  }

  Result<void> read_setting(const toml::key& key, const toml::node& value, Command command,
                            Layer& layer) {
    const auto setting = std::ranges::find(settings(), name_of(key), &Setting::name);
    if (setting == settings().end()) return fail_unknown(key);
    if (!setting->applies_to(command))
      return fail_at(key.source(),
                     fmt::format("only serve has '{}'; move it under [serve]", setting->name));
    const auto [entry, is_new] = layer.try_emplace(setting->name);
    if (!is_new)
      return fail_at(key.source(), fmt::format("'{}' is given twice; remove one", setting->name));
    const toml::array* list = value.as_array();
    if (list == nullptr || !setting->is_list()) return read_value(*setting, value, entry->second);
    for (const toml::node& element : *list) TRY(read_value(*setting, element, entry->second));
    return {};
  }

  Result<void> read_value(const Setting& setting, const toml::node& value,
                          std::vector<std::string>& values) const {
    std::string text;
    if (value.is_string()) {
      text = value.value_or(std::string());
    } else if (setting.type.empty()) {
      if (!value.is_boolean())
        return fail_at(value.source(), fmt::format("'{}' takes true or false", setting.name));
      text = value.value_or(false) ? "true" : "false";
    } else if (value.is_integer() && !setting.is_path()) {
      text = std::to_string(value.value_or(std::int64_t{0}));
    } else if (value.is_floating_point() && !setting.is_path()) {
      text = fmt::format("{}", value.value_or(0.0));
    } else {
      const std::string_view type =
          std::string_view(setting.type).substr(0, setting.type.find("..."));
      return fail_at(value.source(), fmt::format("'{}' takes {} {}, in quotes", setting.name,
                                                 setting.is_list() ? "a list of" : "one", type));
    }
    if (setting.is_path() && !text.empty()) text = resolve(text);
    Arguments scratch;
    if (const Result<void> fits = setting.set(scratch, {&text, 1}); !fits)
      return fail_at(value.source(), fmt::format("{}: {}", setting.name, fits.error().message));
    values.push_back(std::move(text));
    return {};
  }

  [[nodiscard]] std::string resolve(const std::string& path) const {
    if (is_object_url(path)) return path;
    if (path.starts_with("~/") && !home_.empty()) return home_ + path.substr(1);
    std::error_code error;
    return fs::absolute(path_, error).parent_path() / path;
  }

  fs::path path_;
  std::string home_;
  ConfigFile config_;
};

}  // namespace

Result<ConfigFile> ConfigFile::read(const fs::path& path, const std::string& home) {
  const Result<std::string> text = read_config_text(path);
  if (!text) return fail("cannot read the configuration", text.error());
  return ConfigReader(path, home).read(*text);
}

Layer ConfigFile::for_command(Command command) const {
  Layer layer = sections.contains(command) ? sections.at(command) : Layer();
  for (const auto& setting : shared) {
    // The tokens that serve accepts are not for other commands to present.
    if (command == Command::serve || setting.first != "token-file") layer.insert(setting);
  }
  return layer;
}

}  // namespace dagferry::app
