#include <array>

#include "commands/fetch_request.hpp"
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
                escape(root.path.native()) + (root.complete == false ? " (partial)" : "") +
                    (root.is_private ? " (private)" : ""));
      continue;
    }
    context.console.print_json(api::root_as_json(root));
  }
  return {};
}

void print_entry(const Context& context, const Entry& entry) {
  if (!context.arguments.json) {
    return print_row(context.console, entry.cid, type_name(entry.type), entry.size,
                     escape(entry.name));
  }
  Json object{{"cid", entry.cid.to_string()},
              {"type", type_name(entry.type)},
              {"size", json_or_null(entry.size)}};
  set_name(object, "name", entry.name);
  context.console.print_json(object);
}

Result<void> list_entries(const Context& context) {
  const GetRequest request = TRY(make_fetch_request(context));
  bool has_printed = false;
  const auto print = [&](const Entry& entry) {
    has_printed = true;
    print_entry(context, entry);
  };
  // A folder that is in the repo is listed as it is there, with its missing entries.
  if (request.search && request.target.name.empty()) {
    const Result<void> listed = context.node.list(request.target, print);
    if (listed || has_printed || listed.error().code != ErrorCode::not_found) return listed;
  }
  return context.node.list_remote(
      request, print,
      {.on_notice = [&](std::string_view notice) { context.console.warn(notice); },
       .stop = context.caller.stop});
}

}  // namespace

int run_ls(const Context& context) {
  const Result<void> listed =
      context.arguments.target ? list_entries(context) : list_roots(context);
  return listed ? exit_ok : context.fail_with(listed.error());
}

}  // namespace dagferry::app
