#include "ui/change_report.hpp"

#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

std::string line_for(const Change& change) {
  std::string line = fmt::format("{:<8} {}", to_string(change.kind), escape(change.path));
  if (change.kind != Change::Kind::conflict) return line;
  if (change.kept_as == change.path) return line + " (yours, so it stays)";
  return fmt::format("{} (yours is kept as {})", line, escape(change.kept_as));
}

}  // namespace

Json changes_as_json(const Changes& changes) {
  Json list = Json::array();
  for (const Change& change : changes.list) {
    Json& object = list.emplace_back(Json{{"kind", to_string(change.kind)}});
    set_name(object, "path", change.path);
    if (change.kind == Change::Kind::conflict) set_name(object, "kept_as", change.kept_as);
  }
  return list;
}

std::string format_counts(const Changes& changes) {
  return fmt::format("{} added, {} changed, {} removed, {} kept as {}", changes.added,
                     changes.changed, changes.removed, changes.conflicts,
                     changes.conflicts == 1 ? "a conflict" : "conflicts");
}

void print_plan(Console& console, const Changes& changes) {
  for (const Change& change : changes.list) console.print(line_for(change));
}

void tell_removals_and_conflicts(Console& console, const Changes& changes) {
  std::uint64_t unnamed = changes.removed + changes.conflicts;
  for (const Change::Kind kind : {Change::Kind::removed, Change::Kind::conflict}) {
    for (const Change& change : changes.list) {
      if (change.kind != kind) continue;
      console.tell("  " + line_for(change));
      --unnamed;
    }
  }
  if (unnamed > 0) console.tell(fmt::format("  and {} more", unnamed));
}

}  // namespace dagferry::app
