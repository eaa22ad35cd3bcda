#include "repo/sync_set.hpp"

#include <cerrno>

namespace dagferry::repo {
namespace {

constexpr std::size_t synced_singly_max = 8;
constexpr std::size_t files_per_write_back = 768;

Result<void> sync_and_close(File file) {
  TRY(file.sync());
  return file.close();
}

}  // namespace

// The first files stay open, so that a sync through them reports any failure since they were made.
Result<void> SyncSet::add(File file, std::optional<dev_t> device) {
  if (files_.size() < synced_singly_max) {
    files_.push_back(std::move(file));
    return {};
  }
  const bool is_covered = device && file_systems_.contains(*device);
  if (!is_covered && !defer_to_file_system(file)) return sync_and_close(std::move(file));
  if (!file.is_open()) return {};
  if (++deferred_files_ % files_per_write_back != 0) return file.close();
  start_write_back(std::move(file));
  return {};
}

// The file that is due to start a write-back has to come through add().
bool SyncSet::defer_on(dev_t device) {
  if (!file_systems_.contains(device) || (deferred_files_ + 1) % files_per_write_back == 0)
    return false;
  ++deferred_files_;
  return true;
}

// Takes the file if it is the first on its file system.
bool SyncSet::defer_to_file_system(File& file) {
  const auto status = file.status();
  if (!status) return false;
  if (file_systems_.contains(status->st_dev)) return true;
  if (!file.can_sync_file_system()) return false;
  file_systems_.emplace(status->st_dev, std::exchange(file, {}));
  return true;
}

// Starts on the file's whole file system early, so that sync() has little left to wait for. That
// reports any error, on another descriptor.
void SyncSet::start_write_back(File any_file) {
  if (!write_back_.is_done()) return;
  write_back_ =
      pool_->start([file = std::move(any_file)] { std::ignore = file.sync_file_system(); });
}

Result<void> SyncSet::sync_path(const std::string& path, bool is_one_of_many) {
  if (!file_systems_.empty()) {
    const auto status = file_system_->status_of(path);
    // A folder above it may by now have a mode that shuts out its owner.
    if (!status && status.error().number != EACCES) return std::unexpected(status.error());
    if (status && (!*status || file_systems_.contains((*status)->st_dev))) return {};
  }
  FileResult<File> file = file_system_->open(path, O_RDONLY | O_NOFOLLOW);
  if (!file) {
    // A symlink cannot be opened, nor can what we may not read. A sync of the whole file system
    // covers it, and otherwise one of its folder is the nearest thing.
    const bool is_unreadable = file.error().number == EACCES || file.error().number == ELOOP;
    if (is_unreadable && path != "/") return sync_path(parent_of(path), true);
    return file.error().number == ENOENT ? Result<void>() : std::unexpected(file.error());
  }
  if (is_one_of_many && defer_to_file_system(*file)) return {};
  return file->sync();
}

Result<void> SyncSet::sync() {
  std::vector<File> files = std::exchange(files_, {});
  const std::set<std::string> paths = std::exchange(paths_, {});
  for (const std::string& path : paths) TRY(sync_path(path, paths.size() > synced_singly_max));
  for (const auto& [device, file] : std::exchange(file_systems_, {})) TRY(file.sync_file_system());
  for (File& file : files) TRY(sync_and_close(std::move(file)));
  write_back_ = {};
  return {};
}

}  // namespace dagferry::repo
