#include "node/versions/auto_collector.hpp"

#include "node/live_roots.hpp"

namespace dagferry::detail {
namespace {

std::optional<std::uint64_t> bytes_in_packs(repo::Repo& repo) {
  const auto packs = repo.index().packs_smaller_than(INT64_MAX);
  if (!packs) return std::nullopt;
  std::uint64_t bytes = 0;
  for (const repo::FileRecord& pack : *packs) bytes += pack.extent;
  return bytes;
}

}  // namespace

void AutoCollector::collect_if_due(const Watch& watch) {
  repo::Repo& repo = core_->repo();
  const std::optional<std::uint64_t> bytes = bytes_in_packs(repo);
  if (!bytes) return;
  const std::uint64_t before = std::min(pack_bytes_.value_or(*bytes), *bytes);
  pack_bytes_ = before;
  if (*bytes - before < std::max(growth_bytes_min, before / 2)) return;
  const Result<Collected> collected =
      repo::collect_garbage(repo, live_roots_in(repo), {.stop = watch.stop}, repo::Abandoned::kept);
  if (!collected && watch.on_notice && !watch.stop.stop_requested())
    watch.on_notice("cannot delete the blocks of old versions: " + collected.error().message);
  pack_bytes_ = bytes_in_packs(repo);
}

}  // namespace dagferry::detail
