#include "store/scan.hpp"

#include <dirent.h>

#include <cerrno>

#include "base/text.hpp"
#include "store/pipe.hpp"

namespace dagferry::store {
namespace {

std::string_view kind_of(mode_t mode) {
  if (S_ISFIFO(mode)) return "a FIFO";
  return S_ISSOCK(mode) ? "a socket" : "a device";
}

Result<std::vector<ScannedEntry>> list_folder(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  if (!folder) return fail_on_path("open", path);
  std::vector<ScannedEntry> entries;
  while (true) {
    errno = 0;
    const dirent* next = ::readdir(folder.get());
    if (next == nullptr && errno != 0) return fail_on_path("list", path);
    if (next == nullptr) break;
    ScannedEntry entry{static_cast<const char*>(next->d_name)};
    if (entry.name == "." || entry.name == "..") continue;
    if (::fstatat(::dirfd(folder.get()), entry.name.c_str(), &entry.status, AT_SYMLINK_NOFOLLOW) ==
        0) {
      entries.push_back(std::move(entry));
    } else if (errno != ENOENT) {
      return fail_on_path("look at", path + "/" + entry.name);
    }
  }
  std::ranges::sort(entries, {}, &ScannedEntry::name);
  return entries;
}

struct Scanner {
  FileStatus repo;
  const Watch* watch;
  std::uint64_t file_bytes = 0;

  [[nodiscard]] bool is_repo(const FileStatus& status) const {
    return status.st_dev == repo.st_dev && status.st_ino == repo.st_ino;
  }

  // The longest path that the system accepts bounds the depth.
  Result<void> descend(const std::string& path, ScannedEntry& entry) {
    if (S_ISREG(entry.status.st_mode))
      file_bytes += static_cast<std::uint64_t>(entry.status.st_size);
    if (!S_ISDIR(entry.status.st_mode)) return {};
    if (watch->stop.stop_requested()) return fail_interrupted();
    for (ScannedEntry& child : TRY(list_folder(path))) {
      const std::string child_path = path + "/" + child.name;
      const mode_t mode = child.status.st_mode;
      if (!is_repo(child.status) && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode))) {
        TRY(descend(child_path, child));
        entry.children.push_back(std::move(child));
      } else if (watch->on_notice) {
        watch->on_notice(fmt::format("left out {}: it is {}", quote(child_path),
                                     is_repo(child.status) ? "the repo" : kind_of(mode)));
      }
    }
    return {};
  }
};

}  // namespace

Result<Scan> scan(const std::string& path, const std::string& repo_folder, const Watch& watch) {
  Scanner scanner{.watch = &watch};
  Scan result{};
  if (::stat(repo_folder.c_str(), &scanner.repo) != 0) return fail_on_path("look at", repo_folder);
  if (::lstat(path.c_str(), &result.top.status) != 0) return fail_on_path("look at", path);
  if (scanner.is_repo(result.top.status)) {
    return fail(ErrorCode::invalid_argument, "{} is the repo itself, which holds its private key",
                quote(path));
  }
  TRY(scanner.descend(path, result.top));
  result.file_bytes = scanner.file_bytes;
  return result;
}

}  // namespace dagferry::store
