#include "repo/import/scan.hpp"

#include <cerrno>
#include <deque>

#include "base/limits.hpp"
#include "base/os/pipe.hpp"
#include "base/text.hpp"

namespace dagferry::repo {
namespace {

std::string_view kind_of(mode_t mode) {
  if (S_ISFIFO(mode)) return "a FIFO";
  return S_ISSOCK(mode) ? "a socket" : "a device";
}

// A smaller tree is scanned sooner without other threads.
constexpr std::size_t files_before_listing_ahead = 128;
constexpr std::size_t listings_ahead_max = 8;

// A folder's entries, which may be read ahead on the disk pool.
struct Listing {
  FileResult<std::vector<FolderEntry>> entries;
  // Last, so that it ends first.
  DiskPool::Task task;
};

struct Scanner {
  DiskPool* pool;
  FileSystem* file_system;
  FileStatus repo;
  Exclusions* exclusions;
  std::size_t top_size;
  Omissions* omissions;
  const Watch* watch;
  TreeCache* cache;
  std::uint64_t file_bytes = 0;
  std::size_t files = 0;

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
  Result<bool> descend(const std::string& path, ScannedEntry& entry, const CachedFolder* cached,
                       Listing* listed_ahead = nullptr) {
    count(entry);
    if (!S_ISDIR(entry.status.st_mode)) return true;
    if (watch->stop.stop_requested()) return fail_interrupted();
    entry.is_partial = cached != nullptr && cached->is_for(entry.status);
    if (entry.is_partial) {
      TRY(add_changed(path, entry, *cached));
      return true;
    }
    if (listed_ahead != nullptr) listed_ahead->task.wait();
    if (listed_ahead == nullptr) announce(path);
    auto listing =
        listed_ahead != nullptr ? std::move(listed_ahead->entries) : file_system->list(path);
    if (!listing) {
      TRY(omissions->leave_out(path, listing.error()));
      return false;
    }
    TRY(add_children(path, entry, *std::move(listing)));
    return true;
  }

  void count(const ScannedEntry& entry) {
    if (!S_ISREG(entry.status.st_mode)) return;
    file_bytes += size_of(entry.status);
    ++files;
  }

  void announce(const std::string& folder) const {
    if (cache != nullptr && cache->on_folder) cache->on_folder(folder);
  }

  Result<void> add_children(const std::string& path, ScannedEntry& folder,
                            std::vector<FolderEntry> listing) {
    std::deque<std::string> subfolders;
    folder.children.reserve(listing.size());
    for (FolderEntry& listed : listing) {
      std::string child_path = path + "/" + listed.name;
      if (!TRY(is_listed(child_path, listed.status))) continue;
      count(folder.children.emplace_back(std::move(listed.name), listed.status));
      if (S_ISDIR(listed.status.st_mode)) subfolders.push_back(std::move(child_path));
    }
    listing = {};

    // Of the first subfolders that are left.
    std::deque<Listing> ahead;
    for (ScannedEntry& child : folder.children) {
      if (!S_ISDIR(child.status.st_mode)) continue;
      while (files >= files_before_listing_ahead &&
             ahead.size() < std::min(listings_ahead_max, subfolders.size()))
        list_ahead(subfolders[ahead.size()], ahead);
      if (!TRY(descend(subfolders.front(), child, nullptr,
                       ahead.empty() ? nullptr : &ahead.front())))
        child.name.clear();
      subfolders.pop_front();
      if (!ahead.empty()) ahead.pop_front();
    }
    std::erase_if(folder.children, [](const ScannedEntry& one) { return one.name.empty(); });
    return {};
  }

  void list_ahead(const std::string& path, std::deque<Listing>& ahead) const {
    announce(path);
    Listing& listing = ahead.emplace_back();
    listing.task =
        pool->start([this, path, &listing] { listing.entries = file_system->list(path); });
  }

  Result<void> add_changed(const std::string& path, ScannedEntry& folder,
                           const CachedFolder& cached) {
    for (const auto& [name, is_replaced] : cached.changed) {
      const std::string entry_path = fmt::format("{}/{}", path, name);
      const auto status = file_system->status_of(entry_path);
      if (!status) TRY(omissions->leave_out(entry_path, status.error()));
      if (!status || !*status) continue;
      const auto inner = is_replaced ? cached.folders.end() : cached.folders.find(name);
      ScannedEntry child{name, **status};
      if (TRY(is_listed(entry_path, child.status)) &&
          TRY(descend(entry_path, child, inner == cached.folders.end() ? nullptr : &inner->second)))
        folder.children.push_back(std::move(child));
    }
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

Result<Scan> scan(Repo& repo, const std::string& path, Exclusions& exclusions, Omissions& omissions,
                  const Watch& watch, TreeCache* cache) {
  FileSystem& file_system = repo.file_system();
  const auto own = TRY(file_system.status_of(repo.folder()));
  const auto top = TRY(file_system.status_of(path));
  if (!own || !top) return fail_on_path("look at", own ? path : repo.folder(), ENOENT);
  Scanner scanner{&repo.disk_pool(), &file_system, *own,   &exclusions,
                  path.size(),       &omissions,   &watch, cache};
  Scan result{.top = {.status = *top}};
  if (scanner.is_repo(result.top.status)) {
    return fail(ErrorCode::invalid_argument, "{} is the repo itself, which holds its private key",
                quote(path));
  }
  TRY(scanner.descend(path, result.top, cache != nullptr ? &cache->top() : nullptr));
  result.file_bytes = scanner.file_bytes;
  result.files = scanner.files;
  return result;
}

}  // namespace dagferry::repo
