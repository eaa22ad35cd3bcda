#include "dagferry/upkeep.hpp"

#include "node/core.hpp"
#include "store/space_guard.hpp"
#include "store/upkeep.hpp"

namespace dagferry {
namespace {

store::FindLiveRoots live_roots_in(store::Repo& repo) {
  return [&repo]() -> Result<store::LiveRoots> {
    store::LiveRoots live;
    TRY(repo.journal().for_each_unfinished([&live](const store::JournalRow& row) {
      const auto record = transfer::Record::from_row(row);
      if (record && record->is_receiver()) {
        live.receiving.push_back(record->info.root);
      } else if (record && record->info.is_initiator) {
        live.pushing.push_back(record->info.root);
      }
    }));
    return live;
  };
}

}  // namespace

Result<void> Upkeep::remove(const Cid& root) const {
  store::Repo& repo = node_->core_->repo();
  return store::remove_root(repo, root, live_roots_in(repo));
}

Result<Collected> Upkeep::collect(const Watch& watch) const {
  store::Repo& repo = node_->core_->repo();
  return store::collect_garbage(repo, live_roots_in(repo), watch);
}

Result<Verified> Upkeep::verify(const std::optional<Cid>& root, const Watch& watch) const {
  return store::verify(node_->core_->repo(), root, watch);
}

Result<DiskUsage> Upkeep::usage() const {
  const store::Repo& repo = node_->core_->repo();
  return DiskUsage{repo.disk_bytes(), TRY(repo.file_system().space_at(repo.folder())).free_bytes};
}

}  // namespace dagferry
