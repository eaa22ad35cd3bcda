#include <array>

#include "commands/commands.hpp"
#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

std::string_view type_name(Entry::Type type) {
  return std::array{"file", "folder", "symlink", "other", "missing"}.at(std::to_underlying(type));
}

void print_row(Console& console, const Cid& cid, std::string_view kind,
               std::optional<std::uint64_t> bytes, std::string_view name) {
  console.print(fmt::format("{}  {:<7}  {:>10}  {}", cid.to_string(), kind,
                            bytes ? format_size(*bytes) : "-", name));
}

Result<void> list_roots(const Context& context) {
  for (const Root& root : TRY(context.node.roots({.stop = context.caller.stop}))) {
    if (!context.arguments.json) {
      print_row(context.console, root.cid, api::name_of(root.origin), root.bytes,
                escape(root.path.native()) + (root.complete == false ? " (partial)" : ""));
      continue;
    }
    context.console.print_json(api::root_as_json(root));
  }
  return {};
}

Result<void> list_entries(const Context& context, const Target& target) {
  return context.node.list(target, [&](const Entry& entry) {
    if (!context.arguments.json) {
      return print_row(context.console, entry.cid, type_name(entry.type), entry.size,
                       escape(entry.name));
    }
    Json object{{"cid", entry.cid.to_string()},
                {"type", type_name(entry.type)},
                {"size", json_or_null(entry.size)}};
    set_name(object, "name", entry.name);
    context.console.print_json(object);
  });
}

}  // namespace

int run_ls(const Context& context) {
  const auto& target = context.arguments.target;
  const Result<void> listed = target ? list_entries(context, *target) : list_roots(context);
  return listed ? exit_ok : context.fail_with(listed.error());
}

}  // namespace dagferry::app
