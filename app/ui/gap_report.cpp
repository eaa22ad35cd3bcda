#include "ui/gap_report.hpp"

#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

constexpr std::size_t gaps_shown_max = 20;

}  // namespace

Json missing_as_json(const Missing& missing) {
  Json links = Json::array();
  for (const MissingLink& link : missing.links) {
    Json& object = links.emplace_back(Json{{"cid", link.cid.to_string()}});
    set_name(object, "path", link.path);
    if (!link.reason.empty()) object["reason"] = link.reason;
  }
  return links;
}

void tell_missing(Console& console, const Missing& missing) {
  const std::size_t shown = std::min(missing.links.size(), gaps_shown_max);
  for (const MissingLink& link : std::span(missing.links).first(shown)) {
    console.tell(fmt::format("  missing {}{}{}", link.cid.to_string(),
                             link.path.empty() ? "" : " at " + escape(link.path),
                             link.reason.empty() ? "" : " (" + link.reason + ")"));
  }
  if (missing.count == shown) return;
  console.tell(fmt::format("  and {} more; --json lists up to {}", missing.count - shown,
                           missing.links.size()));
}

Json skipped_as_json(const Skipped& skipped) {
  Json entries = Json::array();
  for (const SkippedEntry& entry : skipped.entries)
    set_name(entries.emplace_back(Json{{"reason", entry.reason}}), "path", entry.path);
  return entries;
}

void tell_skipped(Console& console, const Skipped& skipped) {
  const std::size_t shown = std::min(skipped.entries.size(), gaps_shown_max);
  for (const SkippedEntry& entry : std::span(skipped.entries).first(shown))
    console.tell(fmt::format("  skipped {} ({})", escape(entry.path), entry.reason));
  if (skipped.count == shown) return;
  console.tell(fmt::format("  and {} more; --json lists up to {}", skipped.count - shown,
                           skipped.entries.size()));
}

}  // namespace dagferry::app
