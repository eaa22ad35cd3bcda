#include "store/scan.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "store/pipe.hpp"

namespace dagferry::store {
namespace {

std::string_view kind_of(mode_t mode) {
  if (S_ISFIFO(mode)) return "a FIFO";
  return S_ISSOCK(mode) ? "a socket" : "a device";
}

struct Scanner {
  FileSystem* file_system;
  FileStatus repo;
  const Watch* watch;
  std::uint64_t file_bytes = 0;

  [[nodiscard]] bool is_repo(const FileStatus& status) const { return is_same_inode(status, repo); }

  // The longest path that the system accepts bounds the depth.
  Result<void> descend(const std::string& path, ScannedEntry& entry) {
    if (S_ISREG(entry.status.st_mode))
      file_bytes += static_cast<std::uint64_t>(entry.status.st_size);
    if (!S_ISDIR(entry.status.st_mode)) return {};
    if (watch->stop.stop_requested()) return fail_interrupted();
    for (FolderEntry& listed : TRY(file_system->list(path))) {
      ScannedEntry child{std::move(listed.name), listed.status};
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

Result<Scan> scan(FileSystem& file_system, const std::string& path, const std::string& repo_folder,
                  const Watch& watch) {
  const auto repo = TRY(file_system.status_of(repo_folder));
  const auto top = TRY(file_system.status_of(path));
  if (!repo || !top) return fail_on_path("look at", repo ? path : repo_folder, ENOENT);
  Scanner scanner{&file_system, *repo, &watch};
  Scan result{.top = {.status = *top}};
  if (scanner.is_repo(result.top.status)) {
    return fail(ErrorCode::invalid_argument, "{} is the repo itself, which holds its private key",
                quote(path));
  }
  TRY(scanner.descend(path, result.top));
  result.file_bytes = scanner.file_bytes;
  return result;
}

}  // namespace dagferry::store
