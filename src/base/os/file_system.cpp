#include "base/os/file_system.hpp"

#include <cerrno>

namespace dagferry {

FileResult<std::vector<std::string>> FileSystem::list_names(const std::string& folder) {
  std::vector<std::string> names;
  for (FolderEntry& entry : TRY(list(folder))) names.push_back(std::move(entry.name));
  return names;
}

FileResult<void> FileSystem::make_folders(const std::string& path, mode_t mode) {
  FileResult<void> made = make_folder(path, mode);
  if (!made && made.error().number == ENOENT && parent_of(path) != path) {
    TRY(make_folders(parent_of(path), 0777));
    made = make_folder(path, mode);
  }
  if (!made && made.error().number == EEXIST) return {};
  return made;
}

FileResult<void> FileSystem::remove_if_present(const std::string& path) {
  FileResult<void> removed = remove(path);
  if (!removed && removed.error().number == ENOENT) return {};
  return removed;
}

Result<void> FileSystem::sync_folder(const std::string& path) {
  return TRY(open(path, O_RDONLY | O_DIRECTORY)).sync();
}

Result<void> FileSystem::write_whole_file(const std::string& path, ByteView content) {
  File file = TRY(open(path + ".new", O_WRONLY | O_CREAT | O_TRUNC, 0600));
  TRY(file.write_at(0, content));
  TRY(file.sync());
  TRY(file.close());
  TRY(rename(file.path(), path, true));
  return sync_folder(parent_of(path));
}

}  // namespace dagferry
