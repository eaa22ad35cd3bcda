#pragma once

#include "base/os/file_system.hpp"

namespace dagferry::repo {

// The names that a destination's folder had when a fetch entered it, and which of them the DAG has
// used. A file system may ignore case or normalise names, so a DAG's name can lead to an entry that
// is listed under another.
class FolderListing {
 public:
  FolderListing() = default;
  // `names` must be sorted.
  explicit FolderListing(std::vector<std::string> names);

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  // Only a name that is not listed needs the entries' inodes, so they are read on demand.
  [[nodiscard]] bool has_inodes() const { return has_inodes_; }
  void set_inodes(const std::vector<FolderEntry>& entries);

  [[nodiscard]] bool has(std::string_view name) const { return index_of(name).has_value(); }
  // The listed name of the entry that `name` leads to, whose status is given. Null if the entry is
  // newer than the listing, or cannot be told from the others.
  [[nodiscard]] const std::string* listed_name_of(std::string_view name,
                                                  const FileStatus& status) const;
  // False if the name was used before.
  bool use(std::string_view listed_name);
  [[nodiscard]] std::vector<std::string> unused_names() const;

 private:
  struct Entry {
    std::string name;
    std::optional<ino_t> inode;
    bool is_used = false;
  };

  [[nodiscard]] std::optional<std::size_t> index_of(std::string_view name) const;

  // Sorted by name.
  std::vector<Entry> entries_;
  bool has_inodes_ = false;
};

}  // namespace dagferry::repo
