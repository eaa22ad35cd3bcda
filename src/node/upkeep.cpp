#include "dagferry/upkeep.hpp"

#include "node/core.hpp"
#include "node/live_roots.hpp"
#include "repo/maintenance/damage.hpp"
#include "repo/maintenance/maintenance.hpp"
#include "repo/store.hpp"

namespace dagferry {

repo::FindLiveRoots detail::live_roots_in(repo::Repo& repo) {
  return [&repo]() -> Result<repo::LiveRoots> {
    repo::LiveRoots live;
    const auto add = [&live](const storage::JournalRow& row, bool is_node_live) {
      const auto record = transfer::Record::from_row(row);
      if (record && record->is_receiver()) {
        (is_node_live ? live.receiving : live.suspended).push_back(record->info.root);
      } else if (record && record->info.is_initiator) {
        live.pushing.push_back(record->info.root);
      }
    };
    TRY(repo.journal().for_each_unfinished(
        [&add](const storage::JournalRow& row) { add(row, true); }));
    if (repo.fleet() == nullptr) return live;
    for (const auto& foreign : TRY(postgres::Roster(*repo.fleet()).foreign_transfers()))
      add(foreign.row, foreign.is_node_live);
    return live;
  };
}

Result<void> Upkeep::repair(const Watch& watch) const {
  repo::Repo& repo = node_->core_->repo();
  TRY(node_->core_->identity().repair(watch));
  if (!repo.store().empty()) TRY(repo::index_store(repo, watch));
  TRY(repo::forget_loss(repo, repo::Loss::catalog_rows));
  TRY(repo::forget_loss(repo, repo::Loss::journal_rows));
  TRY(repo::forget_lost_attributes(repo, watch));
  TRY(node_->core_->names().load());
  if (!TRY(repo::has_loss(repo, repo::Loss::packed_blocks))) return {};
  // A share that still lacks blocks must go on keeping those that lie under them.
  repo::Shares all;
  for (const repo::ShareRecord& share : TRY(repo.catalog().shares())) all.insert(share.id);
  if (TRY(repo::inspect(repo, all, watch)).fault_count > 0) return {};
  return repo::forget_loss(repo, repo::Loss::packed_blocks);
}

Result<void> Upkeep::remove(const Cid& root) const {
  repo::Repo& repo = node_->core_->repo();
  const Result<void> removed = repo::remove_root(repo, root, detail::live_roots_in(repo));
  TRY(node_->core_->names().load());
  TRY(node_->core_->served().forget_removed(repo.catalog()));
  return removed;
}

Result<Collected> Upkeep::collect(const Watch& watch) const {
  repo::Repo& repo = node_->core_->repo();
  return repo::collect_garbage(repo, detail::live_roots_in(repo), watch);
}

Result<Verified> Upkeep::verify(const std::optional<Cid>& root, const Watch& watch) const {
  return repo::verify(node_->core_->repo(), root, watch);
}

const std::string& Upkeep::store() const { return node_->core_->repo().store(); }

Result<DiskUsage> Upkeep::usage() const {
  const repo::Repo& repo = node_->core_->repo();
  return DiskUsage{repo.disk_bytes(), TRY(repo.file_system().space_at(repo.folder())).free_bytes};
}

}  // namespace dagferry
