#include "commands/fetch_request.hpp"
#include "dagferry/names.hpp"
#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

void print_row(Console& console, const Cid& cid, std::string_view kind,
               std::optional<std::uint64_t> bytes, std::string_view name) {
  console.print(fmt::format("{}  {:<7}  {:>10}  {}", cid.to_string(), kind,
                            bytes ? format_size(*bytes) : "-", name));
}

// To the minute, in UTC.
std::string format_date(std::optional<Time> time) {
  constexpr std::size_t width = std::string_view("2026-01-31T12:00").size();
  return time ? api::format_time(*time).substr(0, width) + "Z"
              : fmt::format("{:<{}}", "-", width + 1);
}

std::string format_version(std::string_view name, std::uint64_t sequence) {
  return name.empty() ? "" : fmt::format("@{} version {}", name, sequence);
}

Watch listing_watch(const Context& context) {
  return {.on_notice = [&context](std::string_view notice) { context.console.warn(notice); },
          .stop = context.caller.stop};
}

Result<void> list_versions(const Context& context) {
  const GetRequest request = TRY(make_fetch_request(context));
  const std::vector<NameVersion> versions =
      TRY(Names(context.node).list_remote(request, listing_watch(context)));
  for (const NameVersion& one : versions) {
    if (context.arguments.json) {
      context.console.print_json(api::version_as_json(one));
      continue;
    }
    context.console.print(fmt::format("{}  {:>10}  {}  {}{}", one.root.to_string(),
                                      format_size(one.bytes), format_date(one.created),
                                      format_version(one.name, one.sequence),
                                      one.is_private ? " (private)" : ""));
  }
  if (versions.empty() && !context.arguments.json)
    context.console.tell("The source has no names, or shares none with us.");
  return {};
}

Result<void> list_roots(const Context& context) {
  for (const Root& root : TRY(context.node.roots({.stop = context.caller.stop}))) {
    if (!context.arguments.json) {
      print_row(context.console, root.cid, api::name_of(root.origin), root.bytes,
                fmt::format("{}  {}{}", format_date(root.created),
                            format_version(root.name, root.sequence),
                            root.name.empty() || root.path.empty() ? "" : " of ") +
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
    return print_row(context.console, entry.cid, api::name_of(entry.type), entry.size,
                     escape(entry.name));
  }
  context.console.print_json(api::entry_as_json(entry));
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
  return context.node.list_remote(request, print, listing_watch(context));
}

Result<void> list(const Context& context) {
  if (context.arguments.target) return list_entries(context);
  return context.arguments.request.sources.empty() ? list_roots(context) : list_versions(context);
}

}  // namespace

Result<int> run_ls(const Context& context) {
  TRY(list(context));
  return exit_ok;
}

}  // namespace dagferry::app
