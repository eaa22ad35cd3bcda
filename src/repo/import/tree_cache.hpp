#pragma once

#include <map>

#include "base/os/file.hpp"
#include "base/time.hpp"
#include "unixfs/folder_builder.hpp"

namespace dagferry::repo {

// What an import has made of one folder.
struct CachedFolder {
  unixfs::FolderBuilder entries;
  std::map<std::string, CachedFolder, std::less<>> folders;
  // The entries to look at again, each with whether all that is under it may be new too.
  std::map<std::string, bool, std::less<>> changed;
  // Both are zero until the folder has been read.
  ino_t inode = 0;
  mode_t mode = 0;

  // New rights can hide or reveal all that is under a folder.
  [[nodiscard]] bool is_for(const FileStatus& status) const {
    return status.st_ino == inode && status.st_mode == mode;
  }
};

// Keeps a tree's entries in memory from one import to the next, so that the next looks only at the
// paths that it was told of.
class TreeCache {
 public:
  // `path` is relative to the top. With `is_replaced`, a folder there is read anew.
  void note_change(std::string_view path, bool is_replaced);
  // The next import scans the whole tree.
  void clear() { top_ = {}; }

  // Gets each folder's absolute path just before it is listed.
  std::function<void(const std::string&)> on_folder;

  // For the importer.
  // Clears the cache unless the last import had the same settings.
  void use_for(std::string_view profile, bool copy) {
    const std::pair settings(profile, copy);
    if (std::exchange(settings_, settings) != settings) clear();
  }
  CachedFolder& top() { return top_; }
  // Notes that a file has changed, and returns whether it last did so a moment ago.
  bool is_busy(const std::string& path, Instant now);

 private:
  CachedFolder top_;
  std::pair<std::string_view, bool> settings_;
  std::map<std::string, Instant> changed_at_;
  Instant swept_at_;
};

}  // namespace dagferry::repo
