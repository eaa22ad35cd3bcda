#pragma once

#include <set>

#include "unixfs/node.hpp"

namespace dagferry::store {

class Repo;

// What an updated folder has that its DAG does not. It stays until the update is whole, because its
// blocks may be needed, and because an update that fails must cost nothing.
class Extras {
 public:
  // `names` are those that belong there, and `attributes` the folder's own.
  Result<void> find_in(const std::string& folder, const std::set<std::string, std::less<>>& names,
                       const unixfs::Attributes& attributes);
  // Both spare the repo, should that lie inside, and follow no symlink.
  [[nodiscard]] Result<void> remove(Repo& repo) const;
  static Result<void> remove_trees(std::vector<std::string> paths, Repo& repo);

 private:
  struct Folder {
    std::string path;
    unixfs::Attributes attributes;
    std::vector<std::string> extra_names;
  };

  std::vector<Folder> folders_;
};

}  // namespace dagferry::store
