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
  Exclusions* exclusions;
  std::size_t top_size;
  Omissions* omissions;
  const Watch* watch;
  TreeCache* cache;
  std::uint64_t file_bytes = 0;

  [[nodiscard]] bool is_repo(const FileStatus& status) const { return is_same_inode(status, repo); }

  // The one place that decides what belongs to a tree. A folder that does not is never watched.
  [[nodiscard]] Result<bool> is_listed(const std::string& path, const FileStatus& status) const {
    const mode_t mode = status.st_mode;
    if (TRY(exclusions->excludes(std::string_view(path).substr(top_size + 1), S_ISDIR(mode))))
      return false;
    if (!is_repo(status) && (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode))) return true;
    if (watch->on_notice) {
      watch->on_notice(fmt::format("left out {}: it is {}", quote(path),
                                   is_repo(status) ? "the repo" : kind_of(mode)));
    }
    return false;
  }

  // False if the entry is left out. The longest path that the system accepts bounds the depth.
  Result<bool> descend(const std::string& path, ScannedEntry& entry, const CachedFolder* cached) {
    if (S_ISREG(entry.status.st_mode)) file_bytes += size_of(entry.status);
    if (!S_ISDIR(entry.status.st_mode)) return true;
    if (watch->stop.stop_requested()) return fail_interrupted();
    entry.is_partial = cached != nullptr && cached->is_for(entry.status);
    if (entry.is_partial) {
      TRY(add_changed(path, entry, *cached));
      return true;
    }
    if (cache != nullptr && cache->on_folder) cache->on_folder(path);
    auto listing = file_system->list(path);
    if (!listing) {
      TRY(omissions->leave_out(path, listing.error()));
      return false;
    }
    for (FolderEntry& listed : *listing)
      TRY(add_child(path, entry, {std::move(listed.name), listed.status}, nullptr));
    return true;
  }

  Result<void> add_changed(const std::string& path, ScannedEntry& folder,
                           const CachedFolder& cached) {
    for (const auto& [name, is_replaced] : cached.changed) {
      const std::string entry_path = fmt::format("{}/{}", path, name);
      const auto status = file_system->status_of(entry_path);
      if (!status) TRY(omissions->leave_out(entry_path, status.error()));
      if (!status || !*status) continue;
      const auto inner = is_replaced ? cached.folders.end() : cached.folders.find(name);
      TRY(add_child(path, folder, {name, **status},
                    inner == cached.folders.end() ? nullptr : &inner->second));
    }
    return {};
  }

  Result<void> add_child(const std::string& folder_path, ScannedEntry& folder, ScannedEntry child,
                         const CachedFolder* cached) {
    const std::string path = folder_path + "/" + child.name;
    if (TRY(is_listed(path, child.status)) && TRY(descend(path, child, cached)))
      folder.children.push_back(std::move(child));
    return {};
  }
};

}  // namespace

Result<void> Omissions::leave_out(const std::string& path, const FileError& cause) {
  if (path == top_ || cause.code == ErrorCode::unavailable || cause.number == EMFILE ||
      cause.number == ENFILE || cause.number == ENOMEM)
    return std::unexpected<Error>(cause);
  if (cause.number == ENOENT) {
    if (watch_->on_notice)
      watch_->on_notice(fmt::format("left out {}: it vanished before it was read", quote(path)));
    return {};
  }
  paths_.push_back(path.substr(top_.size() + 1));
  if (++skipped_.count <= limits::missing_links_listed) {
    skipped_.entries.push_back(
        {paths_.back(),
         cause.number == 0 ? cause.message : std::generic_category().message(cause.number)});
  }
  return {};
}

Result<Scan> scan(FileSystem& file_system, const std::string& path, const std::string& repo_folder,
                  Exclusions& exclusions, Omissions& omissions, const Watch& watch,
                  TreeCache* cache) {
  const auto repo = TRY(file_system.status_of(repo_folder));
  const auto top = TRY(file_system.status_of(path));
  if (!repo || !top) return fail_on_path("look at", repo ? path : repo_folder, ENOENT);
  Scanner scanner{&file_system, *repo, &exclusions, path.size(), &omissions, &watch, cache};
  Scan result{.top = {.status = *top}};
  if (scanner.is_repo(result.top.status)) {
    return fail(ErrorCode::invalid_argument, "{} is the repo itself, which holds its private key",
                quote(path));
  }
  TRY(scanner.descend(path, result.top, cache != nullptr ? &cache->top() : nullptr));
  result.file_bytes = scanner.file_bytes;
  return result;
}

}  // namespace dagferry::repo
