#pragma once

#include "base/os/file_system.hpp"
#include "s3/range_cache.hpp"

namespace dagferry::s3 {

// A file system in which a path that starts with s3:// is an object, or else the folder of those
// under it. Objects can be read, listed, written whole and removed. Other paths are `local`'s.
class ObjectFileSystem final : public FileSystem {
 public:
  // What is to be uploaded waits in `spool_folder`, in files without names.
  ObjectFileSystem(FileSystem& local, std::string spool_folder)
      : local_(&local), spool_folder_(std::move(spool_folder)) {}

  // For a check, which must not rely on what was heard of objects before it began.
  void forget_statuses() { statuses_.clear(); }

  using FileSystem::open;
  FileResult<File> open(std::string path, int flags, mode_t mode) override;
  FileResult<std::optional<FileStatus>> status_of(const std::string& path) override;
  FileResult<std::vector<FolderEntry>> list(const std::string& folder) override;
  FileResult<std::vector<std::string>> list_names(const std::string& folder) override;
  FileResult<std::string> resolve(const std::string& path) override;
  FileResult<DiskSpace> space_at(const std::string& path) override;
  FileResult<void> remove(const std::string& path) override;
  void expect_read(const std::string& path) override;
  Descriptor open_folder(const std::string& path) override;
  FileResult<File> open_in(const Descriptor& folder, std::string path, int flags,
                           mode_t mode) override;
  FileResult<std::optional<FileStatus>> status_in(const Descriptor& folder,
                                                  const std::string& path) override;

  FileResult<std::string> read_symlink(const std::string& path) override {
    return local_->read_symlink(path);
  }
  FileResult<void> make_folder(const std::string& path, mode_t mode) override {
    return local_->make_folder(path, mode);
  }
  FileResult<void> make_symlink(const std::string& path, const std::string& target) override {
    return local_->make_symlink(path, target);
  }
  FileResult<void> rename(const std::string& from, const std::string& to, bool replace) override {
    return local_->rename(from, to, replace);
  }
  FileResult<void> rename_in(const Descriptor& folder, const std::string& from,
                             const std::string& to, bool replace) override {
    return local_->rename_in(folder, from, to, replace);
  }
  FileResult<void> remove_empty_folder(const std::string& path) override {
    return local_->remove_empty_folder(path);
  }
  FileResult<void> set_mode(const std::string& path, mode_t mode) override {
    return local_->set_mode(path, mode);
  }
  FileResult<void> set_mtime(const std::string& path, timespec time) override {
    return local_->set_mtime(path, time);
  }
  const char* sqlite_vfs() override { return local_->sqlite_vfs(); }
  [[nodiscard]] std::uint64_t commit_bytes() const override { return local_->commit_bytes(); }

 private:
  Result<std::optional<File>> open_object(const std::string& path, int flags);
  Result<std::optional<FileStatus>> look_at(const std::string& path);
  Result<bool> is_prefix(const Url& url);
  Result<std::vector<FolderEntry>> list_prefix(const std::string& path);

  FileSystem* local_;
  std::string spool_folder_;
  Client client_;
  StatusCache statuses_{client_};
  RangeCache ranges_{client_, statuses_};
};

}  // namespace dagferry::s3
