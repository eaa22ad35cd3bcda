#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "repo/repo.hpp"

namespace dagferry::repo {

// What the manifest and the index have recorded of one path.
struct PathRecords {
  std::optional<Written> written;
  // Newest first.
  std::vector<FileRecord> files;
};

// The PathRecords of a folder's entries. Two queries read them all, in place of two for each entry.
class FolderRecords {
 public:
  // Nothing if either table has more than `count_max` records of the folder.
  static Result<std::optional<FolderRecords>> load(Repo& repo, const std::string& folder,
                                                   std::size_t count_max);

  [[nodiscard]] std::size_t size() const { return by_name_.size(); }
  // The newest record of a whole file that has this name and content, or null.
  [[nodiscard]] const FileRecord* find(std::string_view name, const Cid& content) const;
  // Only once for each name.
  PathRecords take(const std::string& name);

 private:
  boost::unordered_flat_map<std::string, PathRecords> by_name_;
};

}  // namespace dagferry::repo
