#include "repo/import/tree_importer.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "repo/import/file_read_ahead.hpp"
#include "unixfs/attribute_dag.hpp"

namespace dagferry::repo {
namespace {

class TreeImporter {
 public:
  struct Hashed {
    unixfs::Built dag;
    unixfs::EntryAttributes attributes;
  };

  TreeImporter(FileSystem& file_system, Importer& importer, Omissions& omissions, TreeCache* cache,
               FileReadAhead* ahead)
      : file_system_(&file_system),
        importer_(&importer),
        omissions_(&omissions),
        cache_(cache),
        ahead_(ahead),
        to_pack_(
            [&importer](const ipld::Block& block, auto) { return importer.add_block(block); }) {}

  // Nothing if it is left out. `built` is for a folder. With `has_changed`, the entry was named to
  // the cache, and not only found by a scan.
  Result<std::optional<Hashed>> add(const std::string& path, ScannedEntry& entry,
                                    CachedFolder& built, bool has_changed) {
    if (S_ISDIR(entry.status.st_mode)) return TRY(add_folder(path, entry, built));
    if (S_ISLNK(entry.status.st_mode)) return add_symlink(path, entry.status);
    const auto [known, leaves] = ahead_ != nullptr ? ahead_->next() : FileReadAhead::Prepared();
    if (known || !leaves.empty()) {
      const HashedFile file = known ? importer_->skip_known(*known, entry.status)
                                    : TRY(importer_->add_leaves(path, entry.status, leaves));
      if (file.dag.cid.codec() == ipld::codec::raw && !importer_->settings().copy)
        entry.only_block = Leases::key_of(file.dag.cid.multihash());
      return Hashed{file.dag, {attributes_of_status(file.status)}};
    }
    const auto is_busy = [&] {
      has_read_file_ = true;
      return has_changed && cache_->is_busy(path, std::chrono::steady_clock::now());
    };
    const FileResult<HashedFile> file =
        TRY(importer_->add_file(path, entry.status, std::cref(is_busy)));
    if (!file) return leave_out(path, file.error());
    return Hashed{file->dag, {attributes_of_status(file->status)}};
  }

 private:
  Result<Hashed> add_folder(const std::string& path, ScannedEntry& folder, CachedFolder& built) {
    if (!folder.is_partial) built = {.inode = folder.status.st_ino, .mode = folder.status.st_mode};
    // The changed entries that are still there are put back below.
    decltype(built.folders) former;
    for (const auto& [name, is_replaced] : std::exchange(built.changed, {})) {
      built.entries.erase(name);
      former.insert(built.folders.extract(name));
    }
    for (ScannedEntry& child : folder.children) {
      if (child.status.st_dev == object_device && std::exchange(has_read_file_, false))
        expect_objects(path,
                       std::span(folder.children)
                           .subspan(static_cast<std::size_t>(&child - folder.children.data())));
      CachedFolder inner;
      if (child.is_partial) inner = std::move(former.at(child.name));
      auto hashed = TRY(add(path + "/" + child.name, child, inner, folder.is_partial));
      if (!hashed) continue;
      built.entries.set(child.name, std::move(hashed->dag), std::move(hashed->attributes));
      if (cache_ != nullptr && S_ISDIR(child.status.st_mode))
        built.folders.emplace(child.name, std::move(inner));
    }
    auto [dag, link] = TRY(built.entries.build(
        importer_->profile(), importer_->preserved_attributes(folder.status), to_pack_));
    return Hashed{std::move(dag), {attributes_of_status(folder.status), std::move(link)}};
  }

  // Each request to a store takes tens of milliseconds, so those for the next objects start early.
  void expect_objects(const std::string& folder, std::span<const ScannedEntry> next) {
    constexpr std::size_t objects_max = 16;
    for (const ScannedEntry& entry : next.first(std::min(next.size(), objects_max))) {
      if (S_ISREG(entry.status.st_mode)) file_system_->expect_read(folder + "/" + entry.name);
    }
  }

  Result<std::optional<Hashed>> add_symlink(const std::string& path, const FileStatus& status) {
    const FileResult<std::string> target = file_system_->read_symlink(path);
    if (!target && target.error().number == EINVAL) {
      return leave_out(
          path, {make_error(ErrorCode::source_changed, "{} is no longer a symlink", quote(path))});
    }
    if (!target) return leave_out(path, target.error());
    unixfs::Built dag = TRY(unixfs::build_symlink(
        importer_->profile(), *target, importer_->preserved_attributes(status), to_pack_));
    return Hashed{std::move(dag), {attributes_of_status(status)}};
  }

  Result<std::optional<Hashed>> leave_out(const std::string& path, const FileError& cause) {
    TRY(omissions_->leave_out(path, cause));
    return std::nullopt;
  }

  FileSystem* file_system_;
  Importer* importer_;
  Omissions* omissions_;
  TreeCache* cache_;
  // May be null.
  FileReadAhead* ahead_;
  unixfs::BlockConsumer to_pack_;
  // The last file was new or had changed, and so the next ones likely have too.
  bool has_read_file_ = false;
};

}  // namespace

Result<HashedTree> import_tree(Importer& importer, const std::string& path, TreeCache* cache) {
  Repo& repo = importer.repo();
  FileSystem& file_system = repo.file_system();
  Omissions omissions(path, importer.watch());
  const ImportSettings& settings = importer.settings();
  Exclusions exclusions(file_system, path, TRY(IgnoreRules::of(settings.exclude)),
                        settings.obeys_gitignore);
  Scan scanned = TRY(scan(repo, path, exclusions, omissions, importer.watch(), cache));
  importer.expect_bytes(scanned.file_bytes);
  CachedFolder uncached;
  CachedFolder& top = cache != nullptr ? cache->top() : uncached;
  if (!scanned.top.is_partial) top = {};
  OneBlockFiles::Blocks one_block_files{repo.relocations()};
  std::optional<FileReadAhead> ahead;
  if (scanned.files >= FileReadAhead::files_min && !scanned.top.is_partial &&
      !is_object_url(path) && importer.may_read_ahead())
    ahead.emplace(repo, importer, path, scanned.top);
  // The top is never left out.
  const auto [dag, entry] =
      TRY(TreeImporter(file_system, importer, omissions, cache, ahead ? &*ahead : nullptr)
              .add(path, scanned.top, top, cache != nullptr))
          .value_or(TreeImporter::Hashed());
  const ipld::Block attributes = TRY(unixfs::AttributeRoot{dag.cid, {}, entry}.to_block());
  TRY(importer.add_block(attributes));
  // No event tells when they can be read again.
  for (const std::string& skipped : omissions.paths()) {
    if (cache != nullptr) cache->note_change(skipped, true);
  }
  if (ahead) one_block_files.sizes = OneBlockFiles::find_unchanged(repo, path, scanned.top);
  return HashedTree{dag.cid, attributes.cid(), std::move(omissions.skipped()), dag.total_size,
                    std::move(one_block_files)};
}

}  // namespace dagferry::repo
