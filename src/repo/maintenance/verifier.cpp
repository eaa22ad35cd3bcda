// Checks blocks against their hashes where they lie, and roots for blocks that have gone. Only what
// a kept root needs and lacks is a fault: a block that is also in another file is not lost.

#include <algorithm>

#include "base/os/pipe.hpp"
#include "base/text.hpp"
#include "repo/dag_stats.hpp"
#include "repo/maintenance/blocks_by_file.hpp"
#include "repo/maintenance/damage.hpp"
#include "repo/maintenance/maintenance.hpp"
#include "repo/maintenance/marker.hpp"
#include "repo/maintenance/rebuild.hpp"
#include "repo/maintenance/shortfall.hpp"
#include "repo/output/repo_output.hpp"
#include "repo/spilling_set.hpp"
#include "repo/versions.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t faults_listed_max = 1000;
// A smaller CAR takes no time to walk.
constexpr std::uint64_t unwalked_car_bytes_min = 16 << 20;

// A CAR's root may lead on into any other share that is published.
Reader reader_for(Repo& repo, ShareId share, Shares published) {
  if (share == 0) return {repo, {}};
  published.insert(share);
  return {repo, {.only = std::make_shared<const Shares>(std::move(published))}};
}

// A CAR that has not changed, and has room for all that is under the root, still holds it.
Result<bool> is_in_unchanged_car(Repo& repo, const ShareRecord& share, const RootRecord& root) {
  if (!root.complete || !share.key.is_car_file()) return false;
  const auto status = repo.file_system().status_of(share.path).value_or(std::nullopt);
  if (!status || size_of(*status) < std::max(root.bytes, unwalked_car_bytes_min)) return false;
  return std::ranges::any_of(TRY(repo.index().files_at(share.path)), [&](const FileRecord& one) {
    return one.whole_share == share.id && one.fingerprint.vouches_for(fingerprint_of(*status));
  });
}

Result<bool> has_attributes(Repo& repo, const Cid& attributes, const std::stop_token& stop,
                            DagMeasurer::OnMissing on_missing = {}) {
  if (attributes.empty()) return true;
  Reader reader(repo, {});
  DagMeasurer measurer(repo, stop);
  measurer.on_missing(std::move(on_missing));
  const auto found = TRY(measurer.measure_if_walkable(attributes, reader));
  return found && found->complete;
}

// A pack that is there but cannot be opened may still hold the block.
Result<void> check_is_lost(Repo& repo, const Cid& attributes_block) {
  const BlockIndex::Places places =
      TRY(repo.index().find(attributes_block.multihash(), BlockIndex::any_file, {}));
  for (const Location& at : places.locations) {
    const std::optional<FileRecord> file = TRY(repo.index().file(at.file));
    if (!file || !file->is_pack) continue;
    const Result<File> pack = repo.file_system().open(repo.path_of(file->path), O_RDONLY);
    if (!pack && pack.error().code != ErrorCode::not_found)
      return fail("cannot tell whether modes and dates are lost", pack.error());
  }
  return {};
}

// Returns whether there were any. It does not save the share.
Result<bool> clear_lost_attributes(Repo& repo, ShareRecord& share, const std::stop_token& stop) {
  std::vector<Cid*> links{&share.attributes};
  for (RootRecord& root : share.roots) links.push_back(&root.attributes);
  const auto on_missing = [&](const Cid& cid, const ipld::Walker&) {
    return check_is_lost(repo, cid);
  };
  bool has_lost = false;
  for (Cid* link : links) {
    if (TRY(has_attributes(repo, *link, stop, on_missing))) continue;
    *link = Cid();
    has_lost = true;
  }
  return has_lost;
}

class Verifier {
 public:
  Verifier(Repo& repo, const Watch& watch) : repo_(&repo), watch_(&watch), dropped_(repo) {
    repo.forget_object_statuses();
  }

  Result<Verified> verify(const std::optional<Cid>& root) && {
    for (const ShareRecord& share : TRY(repo_->catalog().shares())) keep(share);
    TRY(keep_outputs());
    if (root) {
      std::erase_if(roots_, [&](const KeptRoot& one) {
        return one.cid.empty() || !names_same_block(one.cid, *root);
      });
    }
    if (root && roots_.empty()) {
      return fail(ErrorCode::not_found, "{} is not a root of this repo; 'dagferry ls' lists them",
                  root->to_string());
    }
    SpillingSet marks(*repo_);
    if (root) TRY(mark_dags(*repo_, {*root}, marks, watch_->stop));
    TRY(check_files(root ? &marks : nullptr));
    TRY(check_roots());
    return std::move(result_);
  }

  Result<Verified> inspect(const Shares& wanted) && {
    const bool may_lack_blocks = TRY(may_lack_packed_blocks(*repo_));
    for (ShareRecord& share : TRY(repo_->catalog().shares())) {
      const bool is_on_offer = wanted.contains(share.id);
      if (!is_on_offer && !(may_lack_blocks && share.was_pushed())) continue;
      if (share.roots.size() == 1 && TRY(is_in_unchanged_car(*repo_, share, share.roots.front())))
        continue;
      // A name's earlier versions lie in packs.
      if (!share.name().empty() && !may_lack_blocks && share.roots.size() > 1)
        share.roots.resize(1);
      keep(share);
    }
    if (may_lack_blocks) TRY(keep_outputs());
    blames_copies_ = false;
    TRY(check_roots());
    return std::move(result_);
  }

 private:
  using Cause = Shortfall::Cause;
  using Kind = KeptRoot::Kind;

  void keep(const ShareRecord& share) {
    if (share.is_unfinished_push()) return;
    KeptRoot kept{.path = share.path, .share = share.id, .is_car = !share.key.is_tree_or_name()};
    if (share.was_pushed()) {
      kept.kind = share.path.empty() ? Kind::pushed : Kind::in_inbox;
      kept.is_car = false;
    }
    if (kept.kind == Kind::in_inbox) kept.share = 0;
    if (kept.share != 0) kept.attributes = share.attributes;
    if (share.roots.empty()) roots_.push_back(kept);
    for (const RootRecord& root : share.roots) {
      kept.cid = root.cid;
      if (root.sequence > 0) kept.attributes = root.attributes;
      kept.was_whole = root.complete && kept.kind != Kind::in_inbox;
      roots_.push_back(kept);
    }
  }

  // A push's output is left out, because its share already stands for it.
  Result<void> keep_outputs() {
    for (const OutputRecord& output : TRY(repo_->catalog().outputs())) {
      if (!output.was_pushed() && !is_gone_from_disk(repo_->file_system(), output))
        roots_.push_back({output.root, Kind::fetched, output.path});
    }
    return {};
  }

  [[nodiscard]] std::string path_of(const FileRecord& file) const {
    return file.is_pack ? repo_->path_of(file.path) : file.path;
  }

  // A file that is still being written, or that no root names, is not checked.
  Result<void> check_files(ipld::SeenSet* only) {
    std::set<std::string> tops;
    for (const KeptRoot& root : roots_) tops.insert(root.path);
    std::set<FileId> files;
    TRY(repo_->index().for_each_file([&](const FileRecord& file) -> Result<void> {
      if (file.is_pack || (file.staging.empty() && find_covering(tops, file.path) != tops.end()))
        files.insert(file.id);
      return {};
    }));
    const auto is_chosen = [&](const BlocksByFile::Entry& entry) -> Result<bool> {
      if (!files.contains(entry.at.file)) return false;
      return only == nullptr || TRY(only->find(Leases::key_of(as_bytes(entry.multihash))));
    };
    BlocksByFile by_file = TRY(BlocksByFile::take(*repo_, is_chosen, watch_->stop));
    progress_.total_bytes = by_file.bytes();
    for (const FileId id : files) {
      if (const auto record = TRY(repo_->index().file(id))) TRY(check_file(*record, by_file));
    }
    return {};
  }

  // Leaves no bad block trusted, so that the walk of a root that needs one misses it.
  Result<void> check_file(const FileRecord& record, BlocksByFile& by_file) {
    const Result<File> file = repo_->file_system().open(path_of(record), O_RDONLY);
    TRY(storage::unless_unavailable(file));
    if (!file) return {};
    std::uint64_t bad = 0;
    TRY(by_file.for_each_in(record.id, [&](const BlocksByFile::Entry& entry) -> Result<void> {
      const auto data = file->read_at(entry.at.offset, entry.at.size);
      TRY(storage::unless_unavailable(data));
      advance(entry.at.size);
      if (data && ipld::Block::verify(TRY(entry.as_raw_cid()), *data)) return {};
      ++bad;
      return record.is_pack ? drop_from_pack(as_bytes(entry.multihash), record.id) : Result<void>();
    }));
    if (bad == 0) return {};
    const std::string fingerprint = fingerprint_of(TRY(file->status()));
    const bool is_corrupt = !record.is_pack && record.fingerprint.vouches_for(fingerprint);
    if (is_corrupt)
      TRY(repo_->index().set_fingerprint(record.id, {.version = fingerprint, .is_damaged = true}));
    if ((is_corrupt || record.is_pack) && watch_->on_notice) {
      watch_->on_notice(
          fmt::format("{} in {} went bad", count_of(bad, "block"), quote(path_of(record))));
    }
    return {};
  }

  Result<void> drop_from_pack(ByteView multihash, FileId pack) {
    TRY(dropped_.insert(Leases::key_of(multihash), {.loads = static_cast<std::uint64_t>(pack)}));
    return repo_->index().remove_location(multihash, pack);
  }

  Result<void> check_roots() {
    if (TRY(has_loss(*repo_, Loss::packed_blocks))) TRY(restore_members(*repo_, watch_->stop));
    published_ = TRY(repo_->catalog().published_shares());
    std::set<std::string> reported;
    for (const KeptRoot& root : roots_) {
      const Shortfall shortfall = TRY(root.cid.empty() ? check_rootless(root) : check_root(root));
      // One root can be kept for several reasons.
      for (Finding& finding : shortfall.findings()) {
        if (reported.insert(finding.message).second && ++result_.fault_count <= faults_listed_max)
          result_.faults.push_back(std::move(finding));
      }
    }
    return {};
  }

  Result<Shortfall> check_root(KeptRoot root) {
    // A download is a CAR if it is a single file without a UnixFS root.
    if (root.share == 0) {
      const std::vector<FileRecord> records = TRY(repo_->index().files_at(root.path));
      root.is_car = !records.empty() && records.front().content.empty();
    }
    Shortfall shortfall(root);
    Reader reader = reader_for(*repo_, root.share, published_);
    DagMeasurer measurer(*repo_, watch_->stop);
    measurer.on_missing([&](const Cid& cid, const ipld::Walker& walker) {
      shortfall.add_missing_block(shortfall.lacks_blocks() ? "" : walker.path());
      return blame(cid.multihash(), root, shortfall);
    });
    TRY(measurer.measure_if_walkable(root.cid, reader));
    if (!TRY(has_attributes(*repo_, root.attributes, watch_->stop))) {
      shortfall.add_lost_attributes();
      // Drops the bad attribute blocks from the index, so that adding the root again writes them.
      DagMeasurer culprits(*repo_, watch_->stop);
      Shortfall unreported(root);
      culprits.on_missing([&](const Cid& cid, const ipld::Walker&) {
        return blame(cid.multihash(), root, unreported);
      });
      Reader anywhere(*repo_, {});
      TRY(culprits.measure_if_walkable(root.attributes, anywhere));
    }
    return shortfall;
  }

  // A CAR without roots needs all of its blocks.
  Result<Shortfall> check_rootless(const KeptRoot& root) {
    Shortfall shortfall(root);
    Reader reader(*repo_, {});
    TRY(repo_->index().for_each_member(root.share, [&](ByteView multihash) -> Result<void> {
      if (watch_->stop.stop_requested()) return fail_interrupted();
      const Cid cid = TRY(BlocksByFile::Entry{std::string(as_text(multihash))}.as_raw_cid());
      if (reader.find(cid, storage::read_never).value_or(std::nullopt)) return {};
      return blame(multihash, root, shortfall);
    }));
    return shortfall;
  }

  // Finds the file that should have had a block that the root lacks. A root that never was whole
  // may lack blocks that were only ever held for others.
  Result<void> blame(ByteView multihash, const KeptRoot& root, Shortfall& shortfall) {
    const BlockIndex::Places places =
        TRY(repo_->index().find(multihash, BlockIndex::any_file, {root.share}));
    if (root.share != 0 && !root.was_whole && !places.is_shared) return {};
    std::vector<FileId> suspects;
    if (const auto dropped = TRY(dropped_.find(Leases::key_of(multihash))))
      suspects.push_back(static_cast<FileId>(dropped->loads));
    for (const Location& at : places.locations) suspects.push_back(at.file);
    for (const FileId suspect : suspects) {
      const std::optional<FileRecord> file = TRY(repo_->index().file(suspect));
      const auto cause = file ? TRY(cause_in(*file, multihash, root)) : std::nullopt;
      if (!file || !cause) continue;
      shortfall.blame(*cause, *file, path_of(*file));
      break;
    }
    return {};
  }

  Result<std::optional<Cause>> cause_in(const FileRecord& file, ByteView multihash,
                                        const KeptRoot& root) {
    const auto opened = repo_->file_system().open(path_of(file), O_RDONLY);
    TRY(storage::unless_unavailable(opened));
    if (file.is_pack) return cause_in_pack(file, opened.has_value(), multihash);
    const bool is_its_own = file.path == root.path || file.path.starts_with(root.path + "/");
    const bool is_concerned = root.path.empty() ? root.share != 0 : is_its_own;
    if (!is_concerned || !file.staging.empty() || (root.share == 0 && !blames_copies_))
      return std::nullopt;
    // Users take files out of an inbox, so one that is gone from there is no fault.
    if (!opened)
      return root.kind == Kind::in_inbox ? std::nullopt : std::optional(Cause::missing_file);
    const std::string fingerprint = fingerprint_of(TRY(opened->status()));
    const bool is_corrupt = file.fingerprint.version == fingerprint;
    return is_corrupt ? Cause::corrupt_file : Cause::changed_file;
  }

  Result<std::optional<Cause>> cause_in_pack(const FileRecord& pack, bool is_there,
                                             ByteView multihash) {
    // A block can also be missed because it is not shared, or was written just after the look.
    const Cid cid = TRY(BlocksByFile::Entry{std::string(as_text(multihash))}.as_raw_cid());
    const auto found = Reader(*repo_, {}).find(cid, storage::read_always);
    TRY(storage::unless_unavailable(found));
    if (found && *found) return std::nullopt;
    TRY(record_loss(*repo_, Loss::packed_blocks));
    // A missing pack may come back, so its locations are kept.
    if (is_there) TRY(drop_from_pack(multihash, pack.id));
    return Cause::corrupt_pack;
  }

  void advance(std::uint64_t bytes) {
    progress_.blocks = ++result_.blocks;
    progress_.bytes = result_.bytes += bytes;
    if (watch_->on_progress) watch_->on_progress(progress_);
  }

  Repo* repo_;
  const Watch* watch_;
  std::vector<KeptRoot> roots_;
  Shares published_;
  // Whether a change to a downloaded or pushed file counts as a fault.
  bool blames_copies_ = true;
  // Bad blocks whose locations are gone, each with its pack's ID in place of a count.
  SpillingSet dropped_;
  Progress progress_{.phase = Phase::checking};
  Verified result_;
};

}  // namespace

Result<Verified> verify(Repo& repo, const std::optional<Cid>& root, const Watch& watch) {
  const Leases::Turn turn = TRY(repo.leases().keep_collector_out(watch));
  const Leases::Turn fleet_turn = TRY(repo.take_fleet_turn(false, watch));
  return Verifier(repo, watch).verify(root);
}

Result<Verified> inspect(Repo& repo, const Shares& shares, const Watch& watch) {
  const Leases::Turn turn = TRY(repo.leases().keep_collector_out(watch));
  const Leases::Turn fleet_turn = TRY(repo.take_fleet_turn(false, watch));
  return Verifier(repo, watch).inspect(shares);
}

Result<void> forget_lost_attributes(Repo& repo, const Watch& watch) {
  for (ShareRecord& share : TRY(repo.catalog().shares())) {
    if (share.is_unfinished_push() || !TRY(clear_lost_attributes(repo, share, watch.stop)))
      continue;
    const auto claim =
        share.name().empty() ? nullptr : TRY(claim_name(repo, share.name(), watch.stop));
    if (claim) {
      // It may have got a new version, or been removed, before the claim.
      share = TRY(repo.catalog().find_share(share.key)).value_or(ShareRecord());
      if (!TRY(clear_lost_attributes(repo, share, watch.stop))) continue;
    }
    TRY(repo.catalog().save_share(share));
    if (!watch.on_notice || share.roots.empty()) continue;
    watch.on_notice(fmt::format("{} is now served without its modes and dates",
                                share.roots.front().cid.to_string()));
  }
  return {};
}

Result<std::vector<ShareRecord>> current_shares(Repo& repo, const std::stop_token& stop) {
  repo.forget_object_statuses();
  const Shares published = TRY(repo.catalog().published_shares());
  const bool may_lack_blocks = TRY(may_lack_packed_blocks(repo));
  std::vector<ShareRecord> shares = TRY(repo.catalog().shares());
  for (ShareRecord& share : shares) {
    if (share.is_unfinished_push()) continue;
    Reader reader = reader_for(repo, share.id, published);
    for (RootRecord& root : share.roots) {
      const bool is_earlier_version = root.sequence < share.roots.front().sequence;
      if ((is_earlier_version && !may_lack_blocks) || TRY(is_in_unchanged_car(repo, share, root)))
        continue;
      DagMeasurer measurer(repo, stop);
      measurer.stop_at_first_gap();
      const std::optional<DagStats> found = TRY(measurer.measure_if_walkable(root.cid, reader));
      root.complete = found && found->complete && TRY(has_attributes(repo, share.attributes, stop));
      if (root.complete) root.bytes = found->bytes;
    }
  }
  return shares;
}

}  // namespace dagferry::repo
