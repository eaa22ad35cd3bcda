#include "repo/import/import.hpp"

#include "base/os/pipe.hpp"
#include "base/text.hpp"
#include "repo/dag_stats.hpp"
#include "repo/import/tree_importer.hpp"
#include "repo/maintenance/damage.hpp"

namespace dagferry::repo {
namespace {

constexpr int import_rounds_max = 4;

class ImportJob {
 public:
  ImportJob(Repo& repo, const ImportSpec& spec, const Watch& watch, Importer::Remedy remedy,
            NextVersion* version)
      : repo_(&repo),
        version_(version),
        spec_(&spec),
        watch_(&watch),
        batch_(repo),
        importer_(batch_, spec.settings, watch, remedy) {
    batch_.set_floor(spec.free_space_floor);
    importer_.note_blocks_in(lease_);
  }

  Result<void> read() {
    repo_->keep_spare_space();
    doubts_packs_ = TRY(may_lack_packed_blocks(*repo_));
    const Result<void> hashed = read_source();
    if (!hashed && hashed.error().code == ErrorCode::disk_full) repo_->release_spare_space();
    const Result<void> committed = batch_.commit();
    TRY(hashed);
    TRY(committed);

    if (version_ != nullptr) {
      result_.missing = TRY(version_->propose(tree_, batch_, lease_, doubts_packs_));
    } else {
      TRY(measure_roots());
      result_.missing = std::move(measurer_.missing());
    }
    return batch_.commit();
  }

  // In place of read() and save(). The batch is never committed.
  Result<Import> hash() {
    TRY(read_source());
    if (!tree_.cid.empty()) result_.share.roots = {{tree_.cid, tree_.bytes}};
    return std::move(result_);
  }

  // Empty unless it read a tree, and some of its blocks were gone by the end.
  [[nodiscard]] Cid incomplete_tree() const {
    return is_tree_ && result_.missing.count > 0 ? tree_.cid : Cid();
  }

  // Either follows read().
  Result<void> discard() {
    if (spec_->cache != nullptr) {
      for (const MissingLink& link : result_.missing.links)
        spec_->cache->note_change(link.path, true);
    } else if (watch_->on_notice && !result_.missing.links.front().reason.empty())
      watch_->on_notice(result_.missing.links.front().reason + "; reading what has changed again");
    return began_share_ ? repo_->remove_shares({result_.share.id}) : Result<void>();
  }

  Result<Import> save() {
    ShareRecord& share = result_.share;
    share.added = spec_->add;
    share.is_private = share.is_private || spec_->is_private;
    if (version_ != nullptr) {
      share = TRY(version_->finish(share));
    } else {
      TRY(repo_->catalog().save_share(share));
    }
    if (!share.path.empty()) {
      TRY(repo_->leases().with_held_shares([&](const auto& held) -> Result<void> {
        return repo_->remove_shares(TRY(repo_->catalog().outdated_shares(share.path, held)));
      }));
    }
    return std::move(result_);
  }

 private:
  Result<void> read_source() {
    if (spec_->path.empty()) return read_stream(spec_->descriptor, "the input");
    // Resolving a URL gets the object's present status.
    const bool is_object = is_object_url(spec_->path);
    const File source = TRY(repo_->file_system().open(
        is_object ? TRY(repo_->file_system().resolve(spec_->path)) : spec_->path, O_RDONLY));
    const FileStatus status = TRY(source.status());
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
      return read_stream(source.descriptor(), quote(spec_->path));
    }
    const std::string path = TRY(repo_->file_system().resolve(spec_->path));
    result_.share.path = path;
    if (S_ISREG(status.st_mode) && is_car(TRY(source.read_at(0, car::sniff_bytes)).view())) {
      auto read = read_car_file(path, status);
      if (!read) return fail(escape(spec_->path), read.error());
      return read;
    }
    tree_ = TRY(import_tree(importer_, path, spec_->cache));
    TRY(use_root(tree_.cid));
    is_tree_ = true;
    has_new_attributes_ =
        std::exchange(result_.share.attributes, tree_.attributes) != tree_.attributes;
    result_.skipped = tree_.skipped;
    return {};
  }

  [[nodiscard]] bool is_car(ByteView start) const {
    return !spec_->as_file && version_ == nullptr &&
           (spec_->path.ends_with(".car") || car::looks_like_car(start));
  }

  Result<void> read_car_file(const std::string& path, const FileStatus& status) {
    const std::string_view method = car_import_method(spec_->settings);
    if (TRY(find_share(ShareKey::car(spec_->settings.copy, fingerprint_of(status), path))) &&
        !doubts_packs_) {
      for (const FileRecord& known : TRY(repo_->index().files_at(path))) {
        if (known.import_method == method && known.fingerprint.vouches_for(fingerprint_of(status)))
          return {};
      }
    }
    TRY(begin_share());
    use_roots(TRY(
        importer_.add_car_file(TRY(repo_->file_system().open(path, O_RDONLY)), result_.share.id)));
    return {};
  }

  Result<void> read_stream(int descriptor, std::string name) {
    Pipe pipe(descriptor, std::move(name), watch_->stop);
    Bytes start(car::sniff_bytes);
    start.resize(TRY(pipe.read(start)));
    ByteView unread = start;
    const auto read = [&](MutableBytes out) -> Result<std::size_t> {
      const ByteView part = take(unread, out.size());
      copy_bytes(part, out);
      if (start.size() < car::sniff_bytes) return part.size();
      return part.size() + TRY(pipe.read(out.subspan(part.size())));
    };
    if (!is_car(start)) {
      const unixfs::Built file = TRY(importer_.add_stream(read));
      tree_ = {.cid = file.cid, .bytes = file.total_size};
      return use_root(file.cid);
    }
    TRY(begin_share());
    result_.share.key = ShareKey::stream(result_.share.id);
    use_roots(TRY(importer_.add_car_stream(read, result_.share.id)));
    return {};
  }

  Result<bool> find_share(const ShareKey& key) {
    result_.hold = repo_->leases().hold_share(key);
    const auto known = TRY(repo_->catalog().find_share(key));
    result_.share = known.value_or(ShareRecord{.key = key, .path = result_.share.path});
    return known.has_value();
  }

  Result<void> begin_share() {
    began_share_ = result_.share.id == 0 && !spec_->settings.only_hash;
    if (began_share_) result_.share.id = TRY(repo_->catalog().begin_share());
    return {};
  }

  Result<void> use_root(const Cid& root) {
    if (version_ != nullptr || spec_->settings.only_hash) return {};
    const ShareKey key = ShareKey::tree(root, result_.share.path);
    lists_members_ = true;
    if (TRY(find_share(key))) return {};
    use_roots({root});
    return begin_share();
  }

  void use_roots(const std::vector<Cid>& roots) {
    result_.share.roots.clear();
    for (const Cid& root : roots) result_.share.roots.push_back({root});
  }

  // Walks each root that is not known to be complete. A tree's members are found this way too,
  // because the blocks of its unchanged files were not seen.
  Result<void> measure_roots() {
    Reader::Options options{.always_verify = false};
    if (!lists_members_) {
      Shares visible = spec_->add ? TRY(repo_->catalog().published_shares()) : Shares();
      visible.insert(result_.share.id);
      options.only = std::make_shared<const Shares>(std::move(visible));
    }
    Reader stored(*repo_, options);
    OneBlockFiles reader(*repo_, tree_.one_block_files, stored);
    for (RootRecord& root : result_.share.roots) {
      if (root.complete && !doubts_packs_) continue;
      const Result<void> measured = measure_dag(root, reader);
      if (measured) continue;
      const ErrorCode code = measured.error().code;
      if (code != ErrorCode::unsupported && code != ErrorCode::corrupt) return measured;
      result_.unwalkable = measured.error();
    }
    // As members, they count as held when a peer that may fetch this tree pushes its next version.
    if (has_new_attributes_) {
      TRY(DagMeasurer(*repo_, watch_->stop)
              .measure_dag(result_.share.attributes, reader,
                           std::bind_front(&ImportJob::add_member, this)));
    }
    return {};
  }

  Result<void> add_member(const Cid& cid) {
    if (!lists_members_) return {};
    // Before the walk looks for it, so that a block which it finds stays.
    lease_.note(cid);
    batch_.add_member(cid, result_.share.id);
    return batch_.commit_is_due() ? batch_.commit() : Result<void>();
  }

  Result<void> measure_dag(RootRecord& root, storage::BlockSource& reader) {
    const DagStats found =
        TRY(measurer_.measure_dag(root.cid, reader, std::bind_front(&ImportJob::add_member, this)));
    root = {root.cid, found.bytes, found.complete};
    return {};
  }

  Repo* repo_;
  // Null if the import has no name.
  NextVersion* version_;
  const ImportSpec* spec_;
  const Watch* watch_;
  Leases::Lease lease_{repo_->leases(), Cid()};
  WriteBatch batch_;
  Importer importer_;
  DagMeasurer measurer_{*repo_, watch_->stop};
  bool lists_members_ = false;
  // What was imported before may have lost blocks.
  bool doubts_packs_ = false;
  HashedTree tree_;
  bool is_tree_ = false;
  bool has_new_attributes_ = false;
  bool began_share_ = false;
  Import result_;
};

Result<Import> import_in_rounds(Repo& repo, ImportSpec spec, const Watch& watch) {
  if (spec.name.name.empty() && spec.name.versions)
    return fail(ErrorCode::invalid_argument, "only a name has versions");
  if (spec.settings.only_hash)
    return ImportJob(repo, spec, watch, Importer::Remedy::none, nullptr).hash();
  // The other nodes of a fleet cannot read this one's disk.
  if (repo.fleet() != nullptr && (spec.add || !spec.name.name.empty()) && !is_object_url(spec.path))
    spec.settings.copy = true;
  const Leases::Turn turn = TRY(repo.take_fleet_turn(false, watch));
  std::optional<NextVersion> version;
  if (!spec.name.name.empty())
    version = TRY(NextVersion::begin(repo, spec.name, spec.settings, watch.stop));
  // Another command may have changed the name's settings.
  if (spec.cache != nullptr) spec.cache->use_for(spec.settings.profile.name, spec.settings.copy);

  Watch watch_once = watch;
  std::set<std::string, std::less<>> noticed;
  watch_once.on_notice = [&](std::string_view notice) {
    if (watch.on_notice && noticed.emplace(notice).second) watch.on_notice(notice);
  };
  // A file can change or vanish after it was read, and the collector may have taken the blocks of
  // one that counts as read. In the second case, another round gives the same root.
  using enum Importer::Remedy;
  Importer::Remedy remedy = spec.copies_changed_files ? copy_changed_files : none;
  Cid last_root;
  for (int round = 1;; ++round) {
    ImportJob job(repo, spec, watch_once, remedy, version ? &*version : nullptr);
    TRY(job.read());
    const Cid root = job.incomplete_tree();
    if (root.empty() || round == import_rounds_max) return job.save();
    TRY(job.discard());
    remedy = round == 1 ? copy_changed_files : copy_recent_files;
    if (std::exchange(last_root, root) == root) remedy = read_every_file;
    if (remedy == read_every_file && spec.cache != nullptr) spec.cache->clear();
  }
}

}  // namespace

Result<Import> import(Repo& repo, const ImportSpec& spec, const Watch& watch) {
  Result<Import> imported = import_in_rounds(repo, spec, watch);
  if (!imported && spec.cache != nullptr) spec.cache->clear();
  return imported;
}

}  // namespace dagferry::repo
