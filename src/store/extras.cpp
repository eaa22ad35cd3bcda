#include "store/extras.hpp"

#include <filesystem>

#include "base/text.hpp"
#include "store/session.hpp"

namespace dagferry::store {

Result<void> Extras::find_in(const std::string& folder,
                             const std::set<std::string, std::less<>>& names,
                             const unixfs::Attributes& attributes) {
  Folder found{folder, attributes};
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error);
       !error && next != std::filesystem::directory_iterator(); next.increment(error)) {
    std::string name = next->path().filename();
    if (!names.contains(name)) found.extra_names.push_back(std::move(name));
  }
  if (error) return fail_system("cannot list " + quote(folder), error.value());
  if (!found.extra_names.empty()) folders_.push_back(std::move(found));
  return {};
}

Result<void> Extras::remove(Repo& repo) const {
  std::vector<std::string> paths;
  for (const Folder& folder : folders_) {
    for (const std::string& name : folder.extra_names) paths.push_back(folder.path + "/" + name);
  }
  if (paths.empty()) return {};
  TRY(remove_trees(std::move(paths), repo));
  for (const Folder& folder : folders_)
    TRY(apply_attributes(repo.file_system(), folder.path, folder.attributes));
  return {};
}

Result<void> Extras::remove_trees(std::vector<std::string> paths, Repo& repo) {
  std::error_code error;
  const std::string spared = std::filesystem::canonical(repo.folder(), error).string() + "/";
  if (error) return fail_system("cannot find " + quote(repo.folder()), error.value());
  std::erase_if(paths, [&](const std::string& path) { return spared.starts_with(path + "/"); });
  // The records go first: one that outlived its file would be reported as a loss.
  TRY(repo.index().remove_files_under(paths));
  for (const std::string& path : paths) {
    std::filesystem::remove_all(path, error);
    if (error) return fail_system("cannot delete " + quote(path), error.value());
  }
  return {};
}

}  // namespace dagferry::store
