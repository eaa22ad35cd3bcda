#include "support/file_tree.hpp"

#include <ranges>

#include "support/check.hpp"

namespace dagferry::test {
namespace {

constexpr std::int64_t nanoseconds_per_second = 1'000'000'000;

void read_folder(FileSystem& files, const std::string& folder, const std::string& prefix,
                 FileTree& tree) {
  for (const auto& [name, status] : must(files.list(folder))) {
    const std::string path = fmt::format("{}/{}", folder, name);
    FileEntry& entry = tree[prefix + name];
    if (S_ISLNK(status.st_mode)) {
      entry = FileEntry::symlink(must(files.read_symlink(path)));
    } else {
      entry =
          S_ISDIR(status.st_mode) ? FileEntry::folder() : FileEntry::file(read_file(files, path));
      entry.mode = status.st_mode & ALLPERMS;
    }
    entry.mtime_nanoseconds =
        status.st_mtim.tv_sec * nanoseconds_per_second + status.st_mtim.tv_nsec;
    if (S_ISDIR(status.st_mode)) read_folder(files, path, prefix + name + "/", tree);
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const FileEntry& entry) {
  constexpr std::size_t shown_bytes_max = 40;
  if (entry.kind == FileEntry::Kind::folder) {
    out << "folder";
  } else if (entry.kind == FileEntry::Kind::symlink) {
    out << "symlink to " << entry.content;
  } else if (entry.content.size() <= shown_bytes_max) {
    out << "file " << testing::PrintToString(entry.content);
  } else {
    out << fmt::format("file of {} bytes with hash {:x}", entry.content.size(),
                       std::hash<std::string>()(entry.content));
  }
  if (entry.mode) out << fmt::format(", mode {:o}", *entry.mode);
  if (entry.mtime_nanoseconds) out << ", mtime " << *entry.mtime_nanoseconds;
  return out;
}

void write_tree(FileSystem& files, const std::string& top, const FileTree& tree) {
  must(files.make_folders(top, 0777));
  for (const auto& [name, entry] : tree) {
    const std::string path = fmt::format("{}/{}", top, name);
    const bool is_folder = entry.kind == FileEntry::Kind::folder;
    must(files.make_folders(is_folder ? path : parent_of(path), 0777));
    if (entry.kind == FileEntry::Kind::file) write_file(files, path, entry.content);
    if (entry.kind == FileEntry::Kind::symlink) must(files.make_symlink(path, entry.content));
  }
  // A folder comes after what is in it.
  for (const auto& [name, entry] : tree | std::views::reverse) {
    const std::string path = fmt::format("{}/{}", top, name);
    if (entry.mode) must(files.set_mode(path, *entry.mode));
    if (const auto time = entry.mtime_nanoseconds) {
      must(files.set_mtime(path, {*time / nanoseconds_per_second, *time % nanoseconds_per_second}));
    }
  }
}

FileTree read_tree(FileSystem& files, const std::string& top) {
  FileTree tree;
  if (must(files.status_of(top))) read_folder(files, top, "", tree);
  return tree;
}

FileTree without_attributes(FileTree tree) {
  for (auto& [name, entry] : tree) {
    entry.mode.reset();
    entry.mtime_nanoseconds.reset();
  }
  return tree;
}

void write_file(FileSystem& files, const std::string& path, std::string_view content) {
  must(must(files.open(path, O_WRONLY | O_CREAT | O_TRUNC)).write_at(0, as_bytes(content)));
}

std::string read_file(FileSystem& files, const std::string& path) {
  const File file = must(files.open(path, O_RDONLY));
  return std::string(as_text(must(file.read_at(0, size_of(must(file.status())))).view()));
}

void remove_tree(FileSystem& files, const std::string& path) {
  if (!S_ISDIR(must(must(files.status_of(path))).st_mode)) return must(files.remove(path));
  for (const FolderEntry& entry : must(files.list(path)))
    remove_tree(files, fmt::format("{}/{}", path, entry.name));
  must(files.remove_empty_folder(path));
}

}  // namespace dagferry::test
