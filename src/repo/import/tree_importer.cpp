#include "repo/import/tree_importer.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "repo/import/scan.hpp"
#include "unixfs/attribute_dag.hpp"

namespace dagferry::repo {
namespace {

class TreeImporter {
 public:
  struct Hashed {
    unixfs::Built dag;
    unixfs::EntryAttributes attributes;
  };

  TreeImporter(FileSystem& file_system, Importer& importer, Omissions& omissions)
      : file_system_(&file_system),
        importer_(&importer),
        omissions_(&omissions),
        to_pack_(
            [&importer](const ipld::Block& block, auto) { return importer.add_block(block); }) {}

  // Nothing if it is left out.
  Result<std::optional<Hashed>> add(const std::string& path, const ScannedEntry& entry) {
    if (S_ISDIR(entry.status.st_mode)) return TRY(add_folder(path, entry));
    if (S_ISLNK(entry.status.st_mode)) return add_symlink(path, entry.status);
    const FileResult<HashedFile> file = TRY(importer_->add_file(path, entry.status));
    if (!file) return leave_out(path, file.error());
    return Hashed{file->dag, {attributes_of_status(file->status)}};
  }

 private:
  Result<Hashed> add_folder(const std::string& path, const ScannedEntry& folder) {
    std::vector<unixfs::Entry> entries;
    std::vector<unixfs::NamedAttributes> attributes;
    entries.reserve(folder.children.size());
    attributes.reserve(folder.children.size());
    for (const ScannedEntry& child : folder.children) {
      const auto hashed = TRY(add(path + "/" + child.name, child));
      if (!hashed) continue;
      entries.push_back({child.name, hashed->dag});
      attributes.push_back({child.name, hashed->attributes});
    }
    unixfs::Built dag =
        TRY(unixfs::build_directory(importer_->profile(), std::move(entries),
                                    importer_->preserved_attributes(folder.status), to_pack_));
    Cid link = TRY(unixfs::build_folder_attributes(attributes, to_pack_));
    return Hashed{std::move(dag), {attributes_of_status(folder.status), std::move(link)}};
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
  unixfs::BlockConsumer to_pack_;
};

}  // namespace

Result<HashedTree> import_tree(Importer& importer, const std::string& path) {
  const Repo& repo = importer.repo();
  FileSystem& file_system = repo.file_system();
  Omissions omissions(path, importer.watch());
  const Scan scanned = TRY(scan(file_system, path, repo.folder(), omissions, importer.watch()));
  importer.expect_bytes(scanned.file_bytes);
  // The top is never left out.
  const auto [dag, entry] =
      TRY(TreeImporter(file_system, importer, omissions).add(path, scanned.top))
          .value_or(TreeImporter::Hashed());
  const ipld::Block attributes = TRY(unixfs::AttributeRoot{dag.cid, {}, entry}.to_block());
  TRY(importer.add_block(attributes));
  return HashedTree{dag.cid, attributes.cid(), std::move(omissions.skipped())};
}

}  // namespace dagferry::repo
