#pragma once

#include <vector>

#include "base/os/file.hpp"

namespace dagferry {

struct FolderEntry {
  std::string name;
  FileStatus status;
};

struct DiskSpace {
  // What an ordinary user may still write.
  std::uint64_t free_bytes = 0;
  std::uint64_t total_bytes = 0;
};

// All that the store asks of the operating system's files, so that tests can fail any call and cut
// the power. status_of(), set_mtime(), rename() and remove() act on a symlink itself. Safe to use
// from several threads.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // Takes the flags of open(2). Never waits for a FIFO's other end.
  FileResult<File> open(std::string path, int flags) { return open(std::move(path), flags, 0666); }
  virtual FileResult<File> open(std::string path, int flags, mode_t mode) = 0;
  // Nothing if there is no such name.
  virtual FileResult<std::optional<FileStatus>> status_of(const std::string& path) = 0;
  // Sorted by name, without "." and "..".
  virtual FileResult<std::vector<FolderEntry>> list(const std::string& folder) = 0;
  // The same without the statuses, each of which costs a system call.
  virtual FileResult<std::vector<std::string>> list_names(const std::string& folder);
  // The absolute path without symlinks. It must exist.
  virtual FileResult<std::string> resolve(const std::string& path) = 0;
  virtual FileResult<std::string> read_symlink(const std::string& path) = 0;
  virtual FileResult<DiskSpace> space_at(const std::string& path) = 0;

  virtual FileResult<void> make_folder(const std::string& path, mode_t mode) = 0;
  virtual FileResult<void> make_symlink(const std::string& path, const std::string& target) = 0;
  // Fails with `exists` if `to` is taken, unless `replace`.
  virtual FileResult<void> rename(const std::string& from, const std::string& to, bool replace) = 0;
  // Anything but a folder.
  virtual FileResult<void> remove(const std::string& path) = 0;
  virtual FileResult<void> remove_empty_folder(const std::string& path) = 0;
  // Not for a symlink.
  virtual FileResult<void> set_mode(const std::string& path, mode_t mode) = 0;
  virtual FileResult<void> set_mtime(const std::string& path, timespec time) = 0;

  // A hint that the file will soon be read from its start.
  virtual void expect_read(const std::string& /*path*/) {}

  // These four only serve speed, through LastFolder. `folder` is the paths' own, or is not open.
  virtual Descriptor open_folder(const std::string& /*path*/) { return {}; }
  virtual FileResult<File> open_in(const Descriptor& /*folder*/, std::string path, int flags,
                                   mode_t mode) {
    return open(std::move(path), flags, mode);
  }
  virtual FileResult<std::optional<FileStatus>> status_in(const Descriptor& /*folder*/,
                                                          const std::string& path) {
    return status_of(path);
  }
  virtual FileResult<void> rename_in(const Descriptor& /*folder*/, const std::string& from,
                                     const std::string& to, bool replace) {
    return rename(from, to, replace);
  }

  // The name of the VFS through which SQLite reaches these files, or null for its own.
  virtual const char* sqlite_vfs() = 0;

  // How much a writer gathers before it syncs and commits, and so what a crash can cost.
  [[nodiscard]] virtual std::uint64_t commit_bytes() const { return 32 << 20; }

  // Makes those of the folder and its parents that are missing.
  FileResult<void> make_folders(const std::string& path, mode_t mode);
  FileResult<void> remove_if_present(const std::string& path);
  // Makes the folder's names durable.
  Result<void> sync_folder(const std::string& path);
  // A private file, which is wholly old or wholly new after a crash.
  Result<void> write_whole_file(const std::string& path, ByteView content);
};

FileSystem& posix_file_system();

}  // namespace dagferry
