#include "commands/commands.hpp"
#include "ui/gap_report.hpp"

namespace dagferry::app {

Result<int> run_add(const Context& context) {
  Console& console = context.console;
  const Added added = TRY(context.add(context.add_request(context.arguments.paths.front())));

  Json roots = Json::array();
  for (const Root& root : added.roots) {
    roots.push_back(root.cid.to_string());
    if (!context.arguments.json) console.print(root.cid.to_string());
  }
  const bool is_named = !context.arguments.name.empty();
  if (is_named && !context.arguments.json) {
    const Root& root = added.roots.front();
    console.tell(fmt::format("It is version {} of @{}.", root.sequence, root.name));
  }
  const bool partial = added.missing.count > 0 || added.skipped.count > 0;
  if (context.arguments.json) {
    console.print_json({{"event", "done"},
                        {"status", partial ? "partial" : "completed"},
                        {"root", roots.empty() ? Json() : roots.front()},
                        {"roots", roots},
                        {"sequence", is_named ? Json(added.roots.front().sequence) : Json()},
                        {"missing", missing_as_json(added.missing)},
                        {"missing_count", added.missing.count},
                        {"skipped", skipped_as_json(added.skipped)},
                        {"skipped_count", added.skipped.count}});
  }
  if (roots.empty()) console.warn("the CAR names no root; its blocks were added");
  if (added.skipped.count > 0) {
    console.warn(
        fmt::format("the CID leaves out what could not be read ({})", added.skipped.count));
    tell_skipped(console, added.skipped);
  }
  if (added.missing.count > 0) {
    console.warn(fmt::format("the DAG is partial: its blocks were added, but it lacks {} more",
                             added.missing.count));
    tell_missing(console, added.missing);
  }
  return partial ? exit_partial : exit_ok;
}

}  // namespace dagferry::app
