// Garbage collection: mark what is needed, and take everything else out of the packs.
// docs/internals/repo.md says why this is safe beside running transfers.

#include <algorithm>
#include <thread>

#include "base/numbers.hpp"
#include "base/os/pipe.hpp"
#include "repo/maintenance/abandoned.hpp"
#include "repo/maintenance/damage.hpp"
#include "repo/maintenance/maintenance.hpp"
#include "repo/maintenance/marker.hpp"
#include "repo/maintenance/pack_compactor.hpp"
#include "repo/maintenance/rebuild.hpp"
#include "repo/maintenance/store_compactor.hpp"
#include "repo/spilling_set.hpp"
#include "repo/store.hpp"
#include "repo/versions.hpp"

namespace dagferry::repo {
namespace {

// A writer gives up its pack at each commit, which comes several times a second.
constexpr std::chrono::milliseconds claim_patience = std::chrono::seconds(5);
constexpr std::chrono::milliseconds claim_retry_interval{10};
// Downloads wait while a group of files is dropped.
constexpr std::size_t files_per_group = 512;

class Collector {
 public:
  Collector(Repo& repo, const Watch& watch)
      : repo_(&repo), watch_(&watch), newest_(repo.index().last_file_id()), marks_(repo) {
    repo.retire_packs(newest_);
  }
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector() { repo_->retire_packs(0); }

  Result<Collected> run(const FindLiveRoots& find_live, Abandoned abandoned) {
    TRY(check_catalog_is_whole());
    TRY(repo_->index().begin_collecting());
    TRY(prune_names(*repo_, watch_->stop));
    TRY(find_roots(find_live, abandoned));
    TRY(claim_packs());
    TRY(mark_roots());
    TRY(find_unlisted_files());
    const auto is_candidate = [this](const BlocksByFile::Entry& entry) {
      return claims_.contains(entry.at.file) || store_packs_.contains(entry.at.file) ||
             unlisted_.contains(entry.at.file);
    };
    BlocksByFile by_file = TRY(BlocksByFile::take(*repo_, is_candidate, watch_->stop));
    TRY(repo_->leases().with_notes([this](const auto& noted) { return mark(noted); }));
    // The packs in the folder are not a fleet's.
    if (repo_->fleet() == nullptr) TRY(delete_unrecorded_packs());
    TRY(compact_packs(by_file));
    TRY(compact_store(by_file));
    // All the space that can be won has been won, and the next collection can do the rest.
    const Result<void> tidied = tidy_databases(by_file);
    if (!tidied && tidied.error().code != ErrorCode::disk_full) TRY(tidied);
    return result_;
  }

 private:
  using Notes = PackCompactor::Notes;

  Result<void> check_catalog_is_whole() {
    if (!repo_->store().empty() && !TRY(is_store_indexed(*repo_)))
      return fail(ErrorCode::corrupt,
                  "the index has lost the store's packs, so nothing is deleted; 'dagferry doctor "
                  "--repair' rebuilds it");
    if (!TRY(has_loss(*repo_, Loss::catalog_rows))) return {};
    return fail(ErrorCode::corrupt,
                "the repo has lost records of its roots, so nothing is deleted; add or get again "
                "what 'dagferry ls' lacks, and then run 'dagferry doctor --repair'");
  }

  Result<void> find_roots(const FindLiveRoots& find_live, Abandoned abandoned) {
    Catalog& catalog = repo_->catalog();
    TRY(repo_->leases().with_roots([&](std::vector<Cid> leased) -> Result<void> {
      const LiveRoots live = TRY(find_live());
      roots_ = std::move(leased);
      std::ranges::copy(live.receiving, std::back_inserter(roots_));
      std::ranges::copy(live.suspended, std::back_inserter(roots_));
      if (abandoned == Abandoned::discarded) result_ = TRY(discard_abandoned(*repo_, roots_));
      std::ranges::copy(live.pushing, std::back_inserter(roots_));
      is_beside_import_ = repo_->leases().has_import();
      if (is_beside_import_) return {};
      return repo_->remove_shares(TRY(catalog.abandoned_shares()));
    }));
    has_lost_blocks_ = TRY(has_loss(*repo_, Loss::packed_blocks));
    if (has_lost_blocks_) TRY(restore_members(*repo_, watch_->stop));
    // In this order, a share that is saved meanwhile is not missed.
    shares_ = TRY(catalog.abandoned_shares());
    for (const ShareRecord& share : TRY(catalog.shares())) {
      shares_.insert(share.id);
      listed_paths_.insert(share.path);
      if (!share.attributes.empty()) attributes_.push_back(share.attributes);
      // A rebuilt index has no members for a partial root, or under a block that is lost.
      for (const RootRecord& root : share.roots) {
        if (!root.attributes.empty()) attributes_.push_back(root.attributes);
        if (root.complete ? has_lost_blocks_ : !share.was_pushed()) roots_.push_back(root.cid);
      }
    }
    return {};
  }

  Result<void> claim_packs() {
    std::vector<FileRecord> wanted = TRY(repo_->index().packs_smaller_than(INT64_MAX));
    const auto is_settled = [this](const FileRecord& pack) {
      if (is_object_url(pack.path)) {
        if (repo_->fleet() != nullptr || pack.id <= newest_) store_packs_.emplace(pack.id, pack);
        return true;
      }
      auto claim = pack.id <= newest_ ? repo_->claim(pack.path) : nullptr;
      if (claim) claims_[pack.id] = std::move(claim);
      return pack.id > newest_ || claims_.contains(pack.id);
    };
    std::erase_if(wanted, is_settled);
    for (std::chrono::milliseconds waited{}; !wanted.empty() && waited < claim_patience;
         waited += claim_retry_interval) {
      if (watch_->stop.stop_requested()) return fail_interrupted();
      std::this_thread::sleep_for(claim_retry_interval);
      std::erase_if(wanted, is_settled);
    }
    result_.skipped_packs = wanted.size();
    return {};
  }

  // After the claims, because a download that began meanwhile may have committed to those packs.
  Result<void> mark_roots() {
    for (const OutputRecord& output : TRY(repo_->catalog().outputs())) {
      roots_.push_back(output.root);
      if (!output.attributes.empty()) attributes_.push_back(output.attributes);
      listed_paths_.insert(output.path);
    }
    listed_paths_.insert(owner_object_of(*repo_));
    TRY(mark_dags(*repo_, roots_, marks_, watch_->stop,
                  std::bind_front(&Collector::check_gap, this)));
    TRY(mark_dags(*repo_, attributes_, marks_, watch_->stop));
    return has_lost_blocks_ ? forget_loss(*repo_, Loss::packed_blocks) : Result<void>();
  }

  // A download may lack a block that it never asked for. But what lies under a block that damage
  // took would be wanted again with that block, and looks like garbage without it.
  Result<void> check_gap(const Cid& root, const Cid& block, bool has_place) {
    const bool was_in_pack = has_place && TRY(drop_from_packs(block));
    if (!was_in_pack && !has_lost_blocks_) return {};
    return fail(ErrorCode::corrupt,
                "a pack is damaged and the root {0} lacks a block that leads to others, so nothing "
                "is deleted; 'dagferry get {0} --from ADDRESS --car /dev/null' brings it back, or "
                "'dagferry rm {0}' forgets the root",
                root.to_string());
  }

  // A pack is trusted, so a fetch would not store the block again. Returns whether one had it.
  Result<bool> drop_from_packs(const Cid& block) {
    BlockIndex& index = repo_->index();
    bool found = false;
    for (const Location& at :
         TRY(index.find(block.multihash(), BlockIndex::any_file, {})).locations) {
      const std::optional<FileRecord> file = TRY(index.file(at.file));
      if (!file || !file->is_pack) continue;
      found = true;
      TRY(record_loss(*repo_, Loss::packed_blocks));
      // One that cannot be opened may come back.
      if (repo_->file_system().open(repo_->path_of(file->path), O_RDONLY))
        TRY(index.remove_location(block.multihash(), at.file));
    }
    return found;
  }

  // A user's files that belong to no root. The repo only forgets them. Those that an import is
  // reading have no root yet.
  Result<void> find_unlisted_files() {
    if (is_beside_import_) return {};
    return repo_->index().for_each_file([this](const FileRecord& file) -> Result<void> {
      const bool is_old =
          file.id <= newest_ || (repo_->fleet() != nullptr && is_object_url(file.path));
      if (!file.is_pack && is_old &&
          find_covering(listed_paths_, file.path) == listed_paths_.end()) {
        unlisted_.insert(file.id);
      }
      return {};
    });
  }

  Result<void> mark(const Notes& noted) {
    for (const ipld::SeenKey& key : noted) TRY(marks_.insert(key, {}));
    return {};
  }

  Result<bool> is_live(const BlocksByFile::Entry& entry) {
    const ByteView multihash = as_bytes(entry.multihash);
    if (TRY(marks_.find(Leases::key_of(multihash)))) return true;
    return repo_->index().is_shared(multihash, shares_);
  }

  Result<bool> has_live_block(BlocksByFile& by_file, FileId file) {
    bool found = false;
    TRY(by_file.for_each_in(file, [&](const BlocksByFile::Entry& entry) -> Result<void> {
      found = found || TRY(is_live(entry));
      return {};
    }));
    return found;
  }

  Result<void> forget_unlisted_files(BlocksByFile& by_file) {
    while (!unlisted_.empty()) {
      TRY(repo_->leases().with_notes([&](const Notes& noted) -> Result<void> {
        TRY(mark(noted));
        std::vector<FileId> unneeded;
        for (std::size_t count = 0; count < files_per_group && !unlisted_.empty(); ++count) {
          const FileId file = unlisted_.extract(unlisted_.begin()).value();
          if (!TRY(has_live_block(by_file, file))) unneeded.push_back(file);
        }
        TRY(repo_->forget_files(unneeded));
        return {};
      }));
    }
    return {};
  }

  Result<void> compact_packs(BlocksByFile& by_file) {
    std::vector<FileRecord> packs;
    // Read again, since a pack's last writer may have committed just before our claim.
    for (const auto& [id, claim] : claims_) {
      if (auto pack = TRY(repo_->index().file(id))) packs.push_back(*std::move(pack));
    }
    const auto tally =
        TRY(PackCompactor(*repo_, by_file, std::bind_front(&Collector::is_live, this),
                          std::bind_front(&Collector::mark, this), *watch_)
                .compact(packs));
    ends_ = tally.ends;
    result_.blocks += tally.dead_blocks;
    result_.bytes += tally.cut_bytes - std::min(tally.cut_bytes, tally.copied_bytes);
    result_.skipped_packs += tally.stuck_packs;
    return {};
  }

  Result<void> compact_store(BlocksByFile& by_file) {
    std::vector<FileRecord> packs;
    for (auto& [id, pack] : std::exchange(store_packs_, {})) packs.push_back(std::move(pack));
    const Collected tally =
        TRY(StoreCompactor(*repo_, by_file, std::bind_front(&Collector::is_live, this),
                           std::bind_front(&Collector::mark, this), *watch_)
                .compact(packs));
    result_.blocks += tally.blocks;
    result_.bytes += tally.bytes;
    result_.skipped_packs += tally.skipped_packs;
    return {};
  }

  // Left by a crash before a pack's first commit.
  Result<void> delete_unrecorded_packs() {
    for (const FolderEntry& entry : TRY(repo_->file_system().list(repo_->path_of("packs")))) {
      const auto id = parse_number<FileId>(entry.name.substr(0, entry.name.find('.')));
      const std::string name = Repo::pack_name(id.value_or(0));
      if (!id || *id > newest_ || "packs/" + entry.name != name) continue;
      const auto claim = repo_->claim(name);
      if (!claim || TRY(repo_->index().file(*id))) continue;
      if (repo_->file_system().remove(repo_->path_of(name))) result_.bytes += size_of(entry.status);
    }
    return {};
  }

  Result<void> tidy_databases(BlocksByFile& by_file) {
    TRY(repo_->catalog_database().checkpoint());
    TRY(forget_unlisted_files(by_file));
    TRY(record_new_ends());
    TRY(remove_stale_members());
    TRY(repo_->catalog_database().shrink());
    return repo_->index_database().shrink();
  }

  // A pack is not appended to while it is shorter than its record says. So that changes last, once
  // no location lies past it.
  Result<void> record_new_ends() {
    std::vector<FileId> gone;
    BlockIndex::Changes changes;
    for (const auto& [id, end] : ends_) {
      std::optional<FileRecord> pack = TRY(repo_->index().file(id));
      if (!pack || end == 0) {
        gone.push_back(id);
        continue;
      }
      pack->extent = end;
      changes.files.push_back(*std::move(pack));
    }
    TRY(repo_->forget_files(gone));
    TRY(repo_->index().drop_dangling_locations(ends_, watch_->stop));
    return repo_->relocate([&] { return repo_->index().apply(changes); });
  }

  // In this order, an import's share is not taken for stale.
  Result<void> remove_stale_members() {
    Shares stale = TRY(repo_->index().shares_with_members());
    for (const ShareId share : TRY(repo_->catalog().abandoned_shares())) stale.erase(share);
    for (const ShareRecord& share : TRY(repo_->catalog().shares())) stale.erase(share.id);
    return repo_->index().remove_shares(stale);
  }

  Repo* repo_;
  const Watch* watch_;
  // Files that are newer are left alone.
  FileId newest_;
  std::vector<Cid> roots_;
  std::vector<Cid> attributes_;
  Shares shares_;
  std::set<std::string> listed_paths_;
  SpillingSet marks_;
  bool is_beside_import_ = false;
  bool has_lost_blocks_ = false;
  std::map<FileId, std::unique_ptr<Repo::Claim>> claims_;
  std::map<FileId, FileRecord> store_packs_;
  std::map<FileId, std::uint64_t> ends_;
  std::set<FileId> unlisted_;
  Collected result_;
};

}  // namespace

Result<Collected> collect_garbage(Repo& repo, const FindLiveRoots& find_live, const Watch& watch,
                                  Abandoned abandoned) {
  const Leases::Turn turn = TRY(repo.leases().begin_collecting(watch));
  const Leases::Turn fleet_turn = TRY(repo.take_fleet_turn(true, watch));
  repo.forget_object_statuses();
  const Reserve::Loan loan = repo.reserve().borrow();
  return Collector(repo, watch).run(find_live, abandoned);
}

}  // namespace dagferry::repo
