#pragma once

#include "repo/exclusions.hpp"
#include "repo/import/tree_cache.hpp"
#include "repo/repo.hpp"

namespace dagferry::repo {

// A file, folder or symlink, and everything under it.
struct ScannedEntry {
  std::string name;
  FileStatus status;
  std::vector<ScannedEntry> children;
  // The children are only those of the entries that the cache has as changed.
  bool is_partial = false;
  // For the import, once it knows the file to be this one block, which lies nowhere else.
  std::optional<ipld::SeenKey> only_block;
};

struct Scan {
  ScannedEntry top;
  std::uint64_t file_bytes = 0;
  std::size_t files = 0;
};

// The entries of a tree that its import goes on without.
class Omissions {
 public:
  // `watch` must outlive it.
  Omissions(std::string top, const Watch& watch) : top_(std::move(top)), watch_(&watch) {}

  // An entry that is gone gets a notice, and any other is skipped. Fails if it is the top itself,
  // or if the cause is a shortage or an outage, which would strike the other entries too.
  Result<void> leave_out(const std::string& path, const FileError& cause);
  Skipped& skipped() { return skipped_; }
  // Of all that were skipped, relative to the top.
  [[nodiscard]] const std::vector<std::string>& paths() const { return paths_; }

 private:
  std::string top_;
  const Watch* watch_;
  Skipped skipped_;
  std::vector<std::string> paths_;
};

// Does not follow symlinks. Leaves out, with a notice, the repo's folder, which holds a
// private key, and whatever is not a file, a folder or a symlink. With a cache, it looks only at
// what that has as changed.
Result<Scan> scan(Repo& repo, const std::string& path, Exclusions& exclusions, Omissions& omissions,
                  const Watch& watch, TreeCache* cache = nullptr);

}  // namespace dagferry::repo
