#include "repo/import/scan.hpp"

#include <cerrno>

#include "base/limits.hpp"
#include "base/os/pipe.hpp"
#include "base/text.hpp"

namespace dagferry::repo {
namespace {

std::string_view kind_of(mode_t mode) {
  if (S_ISFIFO(mode)) return "a FIFO";
  return S_ISSOCK(mode) ? "a socket" : "a device";
}

struct Scanner {
  FileSystem* file_system;
  FileStatus repo;
  Omissions* omissions;
  const Watch* watch;
  std::uint64_t file_bytes = 0;

  [[nodiscard]] bool is_repo(const FileStatus& status) const { return is_same_inode(status, repo); }

  // False if the entry is left out. The longest path that the system accepts bounds the depth.
  Result<bool> descend(const std::string& path, ScannedEntry& entry) {
    if (S_ISREG(entry.status.st_mode)) file_bytes += size_of(entry.status);
    if (!S_ISDIR(entry.status.st_mode)) return true;
    if (watch->stop.stop_requested()) return fail_interrupted();
    auto listing = file_system->list(path);
    if (!listing) {
      TRY(omissions->leave_out(path, listing.error()));
      return false;
    }
    for (FolderEntry& listed : *listing) {
      ScannedEntry child{std::move(listed.name), listed.status};
      const std::string child_path = path + "/" + child.name;
      const mode_t mode = child.status.st_mode;
      if (!is_repo(child.status) && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode))) {
        if (TRY(descend(child_path, child))) entry.children.push_back(std::move(child));
      } else if (watch->on_notice) {
        watch->on_notice(fmt::format("left out {}: it is {}", quote(child_path),
                                     is_repo(child.status) ? "the repo" : kind_of(mode)));
      }
    }
    return true;
  }
};

}  // namespace

Result<void> Omissions::leave_out(const std::string& path, const FileError& cause) {
  if (path == top_ || cause.number == EMFILE || cause.number == ENFILE || cause.number == ENOMEM)
    return std::unexpected<Error>(cause);
  if (cause.number == ENOENT) {
    if (watch_->on_notice)
      watch_->on_notice(fmt::format("left out {}: it vanished before it was read", quote(path)));
  } else if (++skipped_.count <= limits::missing_links_listed) {
    skipped_.entries.push_back(
        {path.substr(top_.size() + 1),
         cause.number == 0 ? cause.message : std::generic_category().message(cause.number)});
  }
  return {};
}

Result<Scan> scan(FileSystem& file_system, const std::string& path, const std::string& repo_folder,
                  Omissions& omissions, const Watch& watch) {
  const auto repo = TRY(file_system.status_of(repo_folder));
  const auto top = TRY(file_system.status_of(path));
  if (!repo || !top) return fail_on_path("look at", repo ? path : repo_folder, ENOENT);
  Scanner scanner{&file_system, *repo, &omissions, &watch};
  Scan result{.top = {.status = *top}};
  if (scanner.is_repo(result.top.status)) {
    return fail(ErrorCode::invalid_argument, "{} is the repo itself, which holds its private key",
                quote(path));
  }
  TRY(scanner.descend(path, result.top));
  result.file_bytes = scanner.file_bytes;
  return result;
}

}  // namespace dagferry::repo
