#include "repo/maintenance/rebuild.hpp"

#include "base/numbers.hpp"
#include "base/os/pipe.hpp"
#include "base/text.hpp"
#include "repo/dag_stats.hpp"
#include "repo/import/tree_importer.hpp"
#include "repo/maintenance/damage.hpp"
#include "repo/maintenance/pack_scanner.hpp"
#include "repo/output/repo_output.hpp"
#include "repo/private_roots.hpp"
#include "repo/store.hpp"
#include "unixfs/profile_finder.hpp"

namespace dagferry::repo {
namespace {

// The other blocks of a CAR that has changed were never shared.
bool is_of_unchanged_car(const Repo& repo, const ShareRecord& share) {
  if (!share.key.is_car_file()) return false;
  const auto status = repo.file_system().status_of(share.path).value_or(std::nullopt);
  const bool is_copied = share.key.kind() == ShareKey::Kind::copied_car;
  return status && share.key == ShareKey::car(is_copied, fingerprint_of(*status), share.path);
}

// A CAR or a push may have been whole only with the blocks of a root that is private now.
Result<Shares> shares_closed_to(Repo& repo, const ShareRecord& share) {
  if (share.is_private || share.key.is_tree_or_name()) return Shares();
  return repo.catalog().private_shares();
}

// Private shares come first, because the members of others depend on theirs.
Result<std::vector<ShareRecord>> shares_to_restore(Repo& repo) {
  TRY(private_shares(repo));
  std::vector<ShareRecord> shares = TRY(repo.catalog().shares());
  std::ranges::stable_partition(shares, &ShareRecord::is_private);
  return shares;
}

// All under a root that was whole was shared. Under any other root, there is no telling what was
// shared from what was only fetched. Returns false if a block with links of its own is missing.
Result<bool> add_members_of(Repo& repo, const ShareRecord& share, const std::stop_token& stop) {
  if (is_of_unchanged_car(repo, share)) return true;
  if (!share.name().empty()) TRY(repo.catalog().set_members(share.id, Members::doubtful));
  WriteBatch batch(repo, std::nullopt, WriteBatch::Floor::ignored);
  Reader reader(repo, {});
  DagMeasurer measurer(repo, stop);
  bool found_all = true;
  measurer.on_missing([&found_all](const Cid& cid, const ipld::Walker&) {
    found_all = found_all && cid.codec() == ipld::codec::raw;
    return Result<void>();
  });
  const Shares closed = TRY(shares_closed_to(repo, share));
  const auto add_member = [&](const Cid& cid) -> Result<void> {
    if (!closed.empty() && TRY(repo.index().is_shared(cid.multihash(), closed))) return {};
    if (!TRY(repo.index().is_shared(cid.multihash(), {share.id}))) batch.add_member(cid, share.id);
    return batch.commit_is_due() ? batch.commit() : Result<void>();
  };
  for (const RootRecord& root : share.roots) {
    if (root.complete) TRY(measurer.measure_if_walkable(root.cid, reader, add_member));
  }
  TRY(batch.commit());
  return found_all;
}

class Rebuilder {
 public:
  Rebuilder(Repo& repo, const Watch& watch) : repo_(&repo), watch_(&watch) {}

  Result<void> run() {
    TRY(repo_->store().empty() ? index_local_packs() : index_store_packs());
    for (const OutputRecord& output : TRY(repo_->catalog().outputs())) TRY(index_output(output));
    const std::vector<ShareRecord> shares = TRY(shares_to_restore(*repo_));
    for (const ShareRecord& share : shares) TRY(index_source(share));
    for (const ShareRecord& share : shares) TRY(restore_share(share));
    return {};
  }

 private:
  [[nodiscard]] Result<std::set<FileId>> list_packs() const {
    std::set<FileId> packs;
    for (const FolderEntry& entry : TRY(repo_->file_system().list(repo_->path_of("packs")))) {
      const FileId id =
          parse_number<FileId>(entry.name.substr(0, entry.name.find('.'))).value_or(0);
      if (id > 0 && "packs/" + entry.name == Repo::pack_name(id)) packs.insert(id);
    }
    return packs;
  }

  Result<void> index_local_packs() {
    const std::set<FileId> packs = TRY(list_packs());
    if (!packs.empty()) repo_->index().skip_file_ids(*packs.rbegin());
    for (const FileId pack : packs) TRY(index_pack(pack, Repo::pack_name(pack)));
    return {};
  }

  Result<void> index_store_packs() {
    for (const auto& [url, size] : TRY(list_store_packs(*repo_))) {
      // Its writer is about to record it.
      const auto claim = TRY(repo_->claim_everywhere(url));
      if (!claim) continue;
      const std::vector<FileRecord> known = TRY(repo_->index().files_at(url));
      TRY(index_pack(known.empty() ? 0 : known.front().id, url));
    }
    return {};
  }

  Result<void> index_pack(FileId id, const std::string& name) {
    WriteBatch batch(*repo_);
    TrackedFile& pack = batch.track({.id = id, .path = name, .is_pack = true},
                                    TRY(repo_->file_system().open(repo_->path_of(name), O_RDONLY)));
    // Damage at the end cannot be told from a torn tail, so nothing here is ever cut off.
    pack.record.extent = size_of(TRY(pack.file().status()));
    const auto record = [&](const car::Section& section) -> Result<void> {
      if (watch_->stop.stop_requested()) return fail_interrupted();
      batch.record(pack, section.block.cid(), section.offset, section.block.data().size());
      return batch.commit_is_due() ? batch.commit() : Result<void>();
    };
    if (const std::uint64_t unreadable = TRY(scan_pack(pack.file(), record)); unreadable > 0) {
      TRY(record_loss(*repo_, Loss::packed_blocks));
      notify(fmt::format("{} of {} hold no sound block", format_size(unreadable),
                         quote(pack.file().path())));
    }
    return batch.commit();
  }

  Result<void> index_output(const OutputRecord& output) {
    if (output.path.empty()) return {};
    for (const std::string& path : {output.path, staging_path_of(output.path, output.request)}) {
      if (TRY(repo_->file_system().status_of(path)))
        TRY(index_path(path, output.root, is_car_of(path, output.root), 0));
    }
    return {};
  }

  Result<void> index_source(const ShareRecord& share) {
    if (share.path.empty() || share.was_pushed()) return {};
    const bool is_same_car = is_of_unchanged_car(*repo_, share);
    if (!is_same_car && TRY(is_wholly_packed(share))) return {};
    return index_path(share.path, share.roots.empty() ? Cid() : share.roots.front().cid,
                      !share.key.is_tree_or_name(), is_same_car ? share.id : 0);
  }

  // The packs have the inner blocks, which remember how the files were cut. Without raw leaves, the
  // packs have the data too.
  ImportSettings settings_of(const Cid& root) {
    Reader packs(*repo_, {.packs_only = true});
    const unixfs::Profile* profile = root.empty() ? nullptr : unixfs::find_profile(packs, root);
    return profile != nullptr && profile->raw_leaves ? ImportSettings{*profile} : ImportSettings();
  }

  Result<void> index_path(const std::string& path, const Cid& root, bool is_car, ShareId share) {
    WriteBatch batch(*repo_, std::nullopt, WriteBatch::Floor::ignored);
    Importer importer(batch, is_car ? ImportSettings() : settings_of(root), *watch_);
    const Result<void> hashed = [&]() -> Result<void> {
      if (is_car) {
        TRY(importer.add_car_file(TRY(repo_->file_system().open(path, O_RDONLY)), share));
      } else {
        TRY(import_tree(importer, path));
      }
      return {};
    }();
    TRY(batch.commit());
    if (hashed) return {};
    const ErrorCode code = hashed.error().code;
    if (code == ErrorCode::interrupted || code == ErrorCode::disk_full ||
        code == ErrorCode::unavailable)
      return hashed;
    notify(fmt::format("not all of {} was indexed: {}", quote(path), hashed.error().message));
    return {};
  }

  [[nodiscard]] bool is_car_of(const std::string& path, const Cid& root) const {
    const Result<File> file = repo_->file_system().open(path, O_RDONLY);
    if (!file) return false;
    const auto reader = car::Reader::open(read_in_sequence(*file));
    return reader && reader->roots() == std::vector{root};
  }

  Result<bool> is_wholly_packed(const ShareRecord& share) {
    Reader packs(*repo_, {.packs_only = true});
    for (const RootRecord& root : share.roots) {
      const auto found =
          TRY(DagMeasurer(*repo_, watch_->stop).measure_if_walkable(root.cid, packs));
      if (!found || !found->complete) return false;
    }
    return !share.roots.empty();
  }

  Result<void> restore_share(const ShareRecord& share) {
    // A CAR that stayed in place had all its blocks there.
    const bool used_packs = share.key.kind() != ShareKey::Kind::car;
    if (!TRY(add_members_of(*repo_, share, watch_->stop)) && used_packs)
      TRY(record_loss(*repo_, Loss::packed_blocks));
    if (share.was_pushed() || is_of_unchanged_car(*repo_, share)) return {};
    for (const RootRecord& root : share.roots) {
      if (root.complete) continue;
      notify(fmt::format("the partial root {} is not served until it is added again",
                         root.cid.to_string()));
    }
    return {};
  }

  void notify(const std::string& notice) const {
    if (watch_->on_notice) watch_->on_notice(notice);
  }

  Repo* repo_;
  const Watch* watch_;
};

}  // namespace

Result<void> rebuild_index(Repo& repo, const Watch& watch) { return Rebuilder(repo, watch).run(); }

Result<void> restore_members(Repo& repo, const std::stop_token& stop) {
  for (const ShareRecord& share : TRY(shares_to_restore(repo)))
    TRY(add_members_of(repo, share, stop));
  return {};
}

}  // namespace dagferry::repo
