#include "repo/db/database_files.hpp"

namespace dagferry::repo {

std::string stale_path_of(const std::string& path) {
  return (path.ends_with(".db") ? path.substr(0, path.rfind('.')) : path) + ".stale";
}

Result<void> mark_as_stale(FileSystem& file_system, const std::string& path) {
  TRY(file_system.open(stale_path_of(path), O_WRONLY | O_CREAT, 0600));
  return file_system.sync_folder(parent_of(path));
}

Result<void> remove_database(FileSystem& file_system, const std::string& path) {
  for (const std::string& name :
       {log_path_of(path), copy_path_of(path), path, commits_path_of(path), stale_path_of(path)})
    TRY(file_system.remove_if_present(name));
  return file_system.sync_folder(parent_of(path));
}

}  // namespace dagferry::repo
