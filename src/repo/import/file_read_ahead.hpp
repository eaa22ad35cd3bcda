#pragma once

#include <deque>

#include "repo/import/importer.hpp"
#include "repo/import/scan.hpp"

namespace dagferry::repo {

// Looks up, reads and hashes the files of a scanned tree on the disk pool, a group at a time, ahead
// of their turn. It leaves large files to the Importer, and any file with which something is amiss.
class FileReadAhead {
 public:
  struct Prepared {
    // Set if the file was imported before, and has not changed.
    std::optional<unixfs::Built> known;
    // Otherwise all its leaves, or none if it was not read.
    std::vector<unixfs::Leaf> leaves;
  };

  // For fewer files, the threads cost more than they save.
  static constexpr std::size_t files_min = 32;

  // The references must outlive it.
  FileReadAhead(Repo& repo, const Importer& importer, std::string path, const ScannedEntry& top);

  // For each regular file in turn, depth first. The result holds for its status in the scan.
  Prepared next();

 private:
  struct Folder {
    std::string path;
    const ScannedEntry* entry;
    // The walk's place among its children.
    std::size_t next = 0;
    std::once_flag has_looked_up;
    // Sorted by path. Absent if each file is to be looked up alone.
    std::optional<std::vector<FileRecord>> records;
  };

  struct Item {
    std::shared_ptr<Folder> folder;
    const ScannedEntry* entry;
    Prepared prepared;
  };

  struct Group {
    std::vector<Item> items;
    std::size_t bytes = 0;
    std::size_t taken = 0;
    // Last, so that it ends first.
    DiskPool::Task task;
  };

  void start_groups();
  void gather(Group& group);
  void prepare(Group& group) const;
  [[nodiscard]] Result<std::optional<unixfs::Built>> look_up(const Item& item,
                                                             const std::string& path) const;

  Repo* repo_;
  const Importer* importer_;
  std::size_t group_bytes_;
  // False if the index knew no file of the tree at the start.
  bool has_records_;
  // From the top down to the walk's place.
  std::vector<std::shared_ptr<Folder>> open_;
  std::deque<Group> groups_;
};

}  // namespace dagferry::repo
