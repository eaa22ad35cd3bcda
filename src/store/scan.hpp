#pragma once

#include "dagferry/progress.hpp"
#include "store/file_system.hpp"

namespace dagferry::store {

// A file, folder or symlink, and everything under it.
struct ScannedEntry {
  std::string name;
  FileStatus status;
  std::vector<ScannedEntry> children;
};

struct Scan {
  ScannedEntry top;
  std::uint64_t file_bytes = 0;
};

// Does not follow symlinks. Leaves out, with a notice, the folder `repo_folder`, which holds a
// private key, and whatever is not a file, a folder or a symlink.
Result<Scan> scan(FileSystem& file_system, const std::string& path, const std::string& repo_folder,
                  const Watch& watch);

}  // namespace dagferry::store
