#include "api/fetch_command.hpp"

#include "base/result.hpp"
#include "dagferry/text.hpp"
#include "ipld/cid.hpp"

namespace dagferry::api {
namespace {

std::string destination_flags(const Root& root, bool as_file) {
  std::string name =
      root.path.has_filename() ? root.path.filename().string() : root.cid.to_string();
  if (name.starts_with('-')) name.insert(0, "./");
  const bool is_files =
      root.cid.codec() == ipld::codec::dag_pb || root.cid.codec() == ipld::codec::raw;
  if (name.ends_with(".car") && !as_file) return "--car " + shell_word(name);
  return is_files ? "-o " + shell_word(name) : "--car " + shell_word(name + ".car");
}

}  // namespace

std::string source_words(const std::string& address, const AccessRules& rules) {
  const bool needs_token = !rules.tokens.empty() && !rules.allow;
  return address + (needs_token ? " --token-file FILE" : "");
}

std::string fetch_command(const Root& root, std::string_view source, FetchStyle style) {
  if (root.name.empty()) {
    return fmt::format("dagferry get {} --from {} {}", root.cid.to_string(), source,
                       destination_flags(root, style.as_file));
  }
  return fmt::format("dagferry get @{} --from {} --update{}", root.name, source,
                     style.follows ? " --delete --follow" : "");
}

}  // namespace dagferry::api
