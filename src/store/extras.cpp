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

Result<void> Extras::remove(const std::string& repo) const {
  for (const Folder& folder : folders_) {
    for (const std::string& name : folder.extra_names)
      TRY(remove_tree(folder.path + "/" + name, repo));
    TRY(apply_attributes(folder.path, folder.attributes));
  }
  return {};
}

Result<void> Extras::remove_tree(const std::string& path, const std::string& repo) {
  std::error_code error;
  const std::string spared = std::filesystem::canonical(repo, error).string() + "/";
  if (!error && spared.starts_with(path + "/")) return {};
  if (!error) std::filesystem::remove_all(path, error);
  if (error) return fail_system("cannot delete " + quote(path), error.value());
  return {};
}

}  // namespace dagferry::store
