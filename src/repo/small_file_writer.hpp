#pragma once

#include <deque>

#include "base/os/last_folder.hpp"
#include "repo/disk_pool.hpp"
#include "repo/storage_types.hpp"

namespace dagferry::repo {

// Creates new files of one block on the disk pool, a group at a time. Their system calls are half
// of the work of receiving them. It syncs nothing.
class SmallFileWriter {
 public:
  static constexpr std::size_t file_bytes_max = 128 << 10;

  struct NewFile {
    FileId id = 0;
    // Nothing may be there.
    std::string path;
    mode_t mode = 0;
    std::optional<timespec> mtime;
    Cid block;
    SharedBytes content;
    // Set if it could not be written. Nothing of it is then left.
    std::optional<FileError> error;
  };

  // Both must outlive it.
  SmallFileWriter(FileSystem& file_system, DiskPool& pool)
      : file_system_(&file_system), pool_(&pool) {}

  void write(NewFile file);
  // Nothing once the file is known to have it.
  [[nodiscard]] std::optional<SharedBytes> content_of(FileId id) const;
  // Waits for all, and gives those that have failed since the last call.
  std::vector<NewFile> finish();

 private:
  struct Group {
    Group();

    std::vector<NewFile> files;
    SharedBytes content;
    // What the files have left of it.
    MutableBytes room;
    // Last, so that it ends first.
    DiskPool::Task task;
  };

  void start_newest();
  void finish_oldest();
  void write_all(std::span<NewFile> files) const;

  FileSystem* file_system_;
  DiskPool* pool_;
  // Each but the newest has been started.
  std::deque<Group> groups_;
  std::vector<NewFile> failed_;
};

}  // namespace dagferry::repo
