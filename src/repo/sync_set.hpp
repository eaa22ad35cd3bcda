#pragma once

#include <map>
#include <set>

#include "base/os/file_system.hpp"
#include "repo/disk_pool.hpp"

namespace dagferry::repo {

// Files and folders that were changed, and are to be made durable together. A few are synced one by
// one. For many, their whole file system is synced instead, where that can be relied on.
class SyncSet {
 public:
  SyncSet(FileSystem& file_system, DiskPool& pool) : file_system_(&file_system), pool_(&pool) {}

  // A file that is written no further. It may be synced and closed at once.
  Result<void> add(File file, std::optional<dev_t> device);
  // Whether the next sync() covers a file that someone else writes to this device before that.
  bool defer_on(dev_t device);
  // A folder whose names have changed, or an entry whose attributes have.
  void add(const std::string& path) {
    if (paths_.empty() || *paths_.rbegin() != path) paths_.insert(path);
  }
  // Leaves the set empty. After a failure, what was added may be lost for good.
  Result<void> sync();

 private:
  // True if a sync of its whole file system will cover it.
  bool defer_to_file_system(File& file);
  void start_write_back(File any_file);
  Result<void> sync_path(const std::string& path, bool is_one_of_many);

  FileSystem* file_system_;
  DiskPool* pool_;
  std::vector<File> files_;
  std::set<std::string> paths_;
  // One open file on each file system that is to be synced whole.
  std::map<dev_t, File> file_systems_;
  std::size_t deferred_files_ = 0;
  DiskPool::Task write_back_;
};

}  // namespace dagferry::repo
