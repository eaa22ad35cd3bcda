#include "repo/dag_stats.hpp"

#include "base/limits.hpp"
#include "base/os/pipe.hpp"
#include "ipld/selector_syntax.hpp"
#include "repo/spilling_set.hpp"
#include "unixfs/views.hpp"

namespace dagferry::repo {

DagMeasurer::DagMeasurer(const Repo& repo, std::stop_token stop)
    : repo_(&repo), stop_(std::move(stop)), missing_cids_(std::make_unique<SpillingSet>(repo)) {}

Result<DagStats> DagMeasurer::measure_dag(const Cid& root, storage::BlockSource& source,
                                          const OnLink& on_link) {
  SpillingSet seen(*repo_);
  ipld::Walker walker(root, ipld::Query::whole_dag().selector, unixfs::views(), {&seen});
  DagStats stats;
  while (const ipld::Step* step = walker.step()) {
    if (stop_.stop_requested()) return fail_interrupted();
    if (step->repeat) {
      TRY(walker.skip_repeat());
      continue;
    }
    if (on_link) TRY(on_link(step->cid));
    std::string why_absent;
    if (const auto found = TRY(storage::find_if_intact(source, *step, &why_absent))) {
      if (!ipld::is_identity(step->cid)) ++stats.blocks;
      const Result<void> supplied = walker.supply(found->view(), found->size);
      met_undecodable_ = !supplied && (supplied.error().code == ErrorCode::corrupt ||
                                       supplied.error().code == ErrorCode::unsupported ||
                                       supplied.error().code == ErrorCode::limit);
      TRY(supplied);
      continue;
    }
    stats.complete = false;
    if (stops_at_gap_) break;
    if (TRY(missing_cids_->add(ipld::SeenKey::of(ipld::seen_missing, step->cid.bytes())))) {
      if (on_missing_) TRY(on_missing_(step->cid, walker));
      if (++missing_.count <= limits::missing_links_listed)
        missing_.links.push_back({step->cid, walker.path(), std::move(why_absent)});
    }
    TRY(walker.skip_missing());
  }
  stats.bytes = walker.covered().bytes;
  return stats;
}

Result<std::optional<DagStats>> DagMeasurer::measure_if_walkable(const Cid& root,
                                                                 storage::BlockSource& source,
                                                                 const OnLink& on_link) {
  const Result<DagStats> found = measure_dag(root, source, on_link);
  const bool is_unwalkable = !found && (std::exchange(met_undecodable_, false) ||
                                        found.error().code == ErrorCode::unsupported);
  if (is_unwalkable) return std::nullopt;
  return TRY(found);
}

}  // namespace dagferry::repo
