// Files and folders as a plain value, on any FileSystem. These functions throw if a call fails.
#pragma once

#include <map>
#include <ostream>

#include "base/os/file_system.hpp"

namespace dagferry::test {

struct FileEntry {
  enum class Kind : std::uint8_t { file, folder, symlink };

  static FileEntry file(std::string bytes) { return {Kind::file, std::move(bytes)}; }
  static FileEntry folder() { return {Kind::folder}; }
  static FileEntry symlink(std::string target) { return {Kind::symlink, std::move(target)}; }

  Kind kind = Kind::file;
  // A file's bytes, or a symlink's target.
  std::string content;
  // A symlink has none.
  std::optional<mode_t> mode;
  std::optional<std::int64_t> mtime_nanoseconds;

  bool operator==(const FileEntry&) const = default;
};

std::ostream& operator<<(std::ostream& out, const FileEntry& entry);

// By their paths from the top, such as "a/b". The top itself is left out.
using FileTree = std::map<std::string, FileEntry>;

// Makes the folders that are missing, and writes over files. Nothing is synced.
void write_tree(FileSystem& files, const std::string& top, const FileTree& tree);
// Empty if `top` is absent.
FileTree read_tree(FileSystem& files, const std::string& top);
FileTree without_attributes(FileTree tree);

void write_file(FileSystem& files, const std::string& path, std::string_view content);
std::string read_file(FileSystem& files, const std::string& path);
// A file, a symlink, or a folder with all that is in it.
void remove_tree(FileSystem& files, const std::string& path);

}  // namespace dagferry::test
