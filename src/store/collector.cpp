// Garbage collection: mark what is needed, copy that out of the packs that hold anything else, and
// drop those packs. docs/repo.md says why this is safe beside running transfers.

#include <algorithm>
#include <thread>

#include "base/numbers.hpp"
#include "store/inventory.hpp"
#include "store/pipe.hpp"
#include "store/session.hpp"
#include "store/spilling_set.hpp"
#include "store/upkeep.hpp"

namespace dagferry::store {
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

  Result<Collected> run(const FindLiveRoots& find_live) {
    TRY(find_roots(find_live));
    TRY(claim_packs());
    TRY(mark_roots());
    TRY(find_unlisted_files());
    const auto is_candidate = [this](const Inventory::Entry& entry) {
      return packs_.contains(entry.at.file) || unlisted_.contains(entry.at.file);
    };
    Inventory inventory = TRY(Inventory::take(*repo_, is_candidate, watch_->stop));
    progress_.total_bytes = inventory.bytes();
    TRY(repo_->leases().with_notes([this](const auto& noted) { return mark(noted); }));
    TRY(forget_unlisted_files(inventory));
    TRY(sweep_packs(inventory));
    TRY(delete_unrecorded_packs());
    TRY(tidy_databases());
    return result_;
  }

 private:
  using Notes = std::vector<ipld::SeenKey>;
  struct Pack {
    FileRecord record;
    std::unique_ptr<Repo::Claim> claim;
    std::uint64_t live = 0;
    std::uint64_t dead = 0;
  };

  Result<void> find_roots(const FindLiveRoots& find_live) {
    TRY(repo_->leases().with_roots([&](std::vector<Cid> leased) -> Result<void> {
      const LiveRoots live = TRY(find_live());
      roots_ = std::move(leased);
      std::ranges::copy(live.receiving, std::back_inserter(roots_));
      result_ = TRY(discard_abandoned(*repo_, roots_));
      std::ranges::copy(live.pushing, std::back_inserter(roots_));
      return {};
    }));
    // No import is under way, so these are of imports that failed.
    TRY(repo_->remove_shares(TRY(repo_->catalog().abandoned_shares())));
    Shares stale = TRY(repo_->index().shares_with_members());
    for (const ShareRecord& share : TRY(repo_->catalog().shares())) {
      shares_.insert(share.id);
      stale.erase(share.id);
      listed_paths_.insert(share.path);
    }
    TRY(repo_->remove_shares(stale));
    return {};
  }

  Result<void> claim_packs() {
    std::vector<FileRecord> wanted = TRY(repo_->index().packs_smaller_than(INT64_MAX));
    const auto is_settled = [this](const FileRecord& pack) {
      auto claim = pack.id <= newest_ ? repo_->claim(pack.path) : nullptr;
      if (claim) packs_[pack.id] = {pack, std::move(claim)};
      return pack.id > newest_ || packs_.contains(pack.id);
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
      listed_paths_.insert(output.path);
    }
    return mark_dags(*repo_, roots_, marks_, watch_->stop);
  }

  // A user's files that belong to no root. The repo only forgets them.
  Result<void> find_unlisted_files() {
    return repo_->index().for_each_file([this](const FileRecord& file) -> Result<void> {
      if (!file.is_pack && file.id <= newest_ &&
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

  Result<bool> is_live(const Inventory::Entry& entry) {
    const ByteView multihash = as_bytes(entry.multihash);
    if (TRY(marks_.find(Leases::key_of(multihash)))) return true;
    return repo_->index().is_shared(multihash, shares_);
  }

  Result<bool> has_live_block(Inventory& inventory, FileId file) {
    bool found = false;
    TRY(inventory.for_each_in(file, [&](const Inventory::Entry& entry) -> Result<void> {
      found = found || TRY(is_live(entry));
      return {};
    }));
    return found;
  }

  Result<void> forget_unlisted_files(Inventory& inventory) {
    while (!unlisted_.empty()) {
      TRY(repo_->leases().with_notes([&](const Notes& noted) -> Result<void> {
        TRY(mark(noted));
        std::vector<FileId> unneeded;
        for (std::size_t count = 0; count < files_per_group && !unlisted_.empty(); ++count) {
          const FileId file = unlisted_.extract(unlisted_.begin()).value();
          if (!TRY(has_live_block(inventory, file))) unneeded.push_back(file);
        }
        return repo_->forget_files(unneeded);
      }));
    }
    return {};
  }

  // Those with the least to copy go first, so that a full disk has room for the others.
  Result<void> sweep_packs(Inventory& inventory) {
    std::vector<Pack*> sweepable;
    for (auto& [id, pack] : packs_) {
      TRY(inventory.for_each_in(id, [&](const Inventory::Entry& entry) -> Result<void> {
        ++(TRY(is_live(entry)) ? pack.live : pack.dead);
        return {};
      }));
      if (pack.dead > 0 || pack.live == 0) sweepable.push_back(&pack);
    }
    std::ranges::sort(sweepable, {}, &Pack::live);
    for (Pack* pack : sweepable) TRY(sweep_pack(inventory, *pack));
    return {};
  }

  Result<void> sweep_pack(Inventory& inventory, const Pack& pack) {
    const std::string path = repo_->path_of(pack.record.path);
    Result<File> file = repo_->file_system().open(path, O_RDONLY);
    if (!file && file.error().code != ErrorCode::not_found) return std::unexpected(file.error());
    Session session(*repo_, std::nullopt, Session::Floor::ignored);
    std::uint64_t copied_bytes = 0;
    const auto copy_if = [&](const Inventory::Choose& is_wanted) -> Result<void> {
      if (!file) return {};
      TRY(inventory.for_each_in(pack.record.id, [&](const Inventory::Entry& entry) -> Result<void> {
        if (!TRY(is_wanted(entry))) return {};
        copied_bytes += entry.at.size;
        return copy(entry, *file, session);
      }));
      return session.commit();
    };
    TRY(copy_if([this](const Inventory::Entry& entry) -> Result<bool> {
      return TRY(is_live(entry)) && !TRY(is_in_newer_pack(entry));
    }));
    TRY(repo_->leases().with_notes([&](Notes noted) -> Result<void> {
      std::ranges::sort(noted);
      const auto was_noted = [&noted](const Inventory::Entry& entry) {
        return std::ranges::binary_search(noted, Leases::key_of(as_bytes(entry.multihash)));
      };
      if (!noted.empty()) TRY(copy_if(was_noted));
      TRY(mark(noted));
      return repo_->forget_files({pack.record.id});
    }));
    const auto size = file ? static_cast<std::uint64_t>(TRY(file->status()).st_size) : 0;
    if (file) TRY(repo_->file_system().remove(path));
    result_.blocks += pack.dead;
    result_.bytes += size - std::min(size, copied_bytes);
    return {};
  }

  // A collection that was cut short may have copied it already.
  Result<bool> is_in_newer_pack(const Inventory::Entry& entry) {
    const Index::Places places =
        TRY(repo_->index().find(as_bytes(entry.multihash), Index::any_file));
    for (const Location& at : places.locations) {
      if (at.file <= entry.at.file) break;
      const std::optional<FileRecord> record = TRY(repo_->index().file(at.file));
      if (!record || !record->is_pack) continue;
      const Result<File> file = repo_->file_system().open(repo_->path_of(record->path), O_RDONLY);
      if (!file) continue;
      const auto data = file->read_at(at.offset, at.size);
      if (data && ipld::Block::verify(TRY(entry.as_raw_cid()), *data)) return true;
    }
    return false;
  }

  // A block that has gone bad is left behind, and is then simply missing.
  Result<void> copy(const Inventory::Entry& entry, const File& from, Session& session) {
    const auto block = ipld::Block::verify(TRY(entry.as_raw_cid()),
                                           TRY(from.read_at(entry.at.offset, entry.at.size)));
    if (block) TRY(session.append_to_pack(*block));
    progress_.bytes += entry.at.size;
    ++progress_.blocks;
    if (progress_.total_bytes < progress_.bytes) progress_.total_bytes.reset();
    if (watch_->on_progress) watch_->on_progress(progress_);
    return session.commit_is_due() ? session.commit() : Result<void>();
  }

  // Left by a crash before a pack's first commit, or just after its record was dropped.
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

  Result<void> tidy_databases() {
    TRY(repo_->index().drop_dangling_locations(watch_->stop));
    TRY(repo_->index().shrink());
    return repo_->catalog().shrink();
  }

  Repo* repo_;
  const Watch* watch_;
  // Files that are newer are left alone.
  FileId newest_;
  std::vector<Cid> roots_;
  Shares shares_;
  std::set<std::string> listed_paths_;
  SpillingSet marks_;
  std::map<FileId, Pack> packs_;
  std::set<FileId> unlisted_;
  Progress progress_{.phase = Phase::checking};
  Collected result_;
};

}  // namespace

Result<Collected> collect_garbage(Repo& repo, const FindLiveRoots& find_live, const Watch& watch) {
  const Leases::Turn turn = TRY(repo.leases().begin_collecting(watch.stop));
  // On a full disk, the records need room before the packs can go.
  repo.release_spare_space();
  return Collector(repo, watch).run(find_live);
}

}  // namespace dagferry::store
