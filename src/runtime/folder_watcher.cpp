#include "runtime/folder_watcher.hpp"

#include <fcntl.h>
#include <mntent.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <cstring>

#include "base/text.hpp"

namespace dagferry::runtime {
namespace {

constexpr std::uint32_t name_events = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;
constexpr std::uint32_t watched_events = name_events | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB |
                                         IN_DELETE_SELF | IN_MOVE_SELF | IN_DONT_FOLLOW |
                                         IN_EXCL_UNLINK;
constexpr const char* mount_table_path = "/proc/self/mounts";
constexpr std::size_t event_buffer_bytes = 64UZ << 10U;

bool is_at_or_under(const std::string& path, const std::string& folder) {
  return path == folder || folder == "/" || path.starts_with(folder + "/");
}

}  // namespace

Result<FolderWatcher> FolderWatcher::open(std::string top) {
  FolderWatcher watcher;
  watcher.top_ = std::move(top);
  watcher.inotify_ = Descriptor(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (watcher.inotify_) watcher.wake_ = Descriptor(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!watcher.wake_) return fail_system("cannot watch " + quote(watcher.top_), errno);
  watcher.mount_table_ = Descriptor(::open(mount_table_path, O_RDONLY | O_CLOEXEC));
  watcher.read_mounts();
  return watcher;
}

Result<void> FolderWatcher::add(const std::string& path) {
  const int watch = ::inotify_add_watch(inotify_.get(), path.c_str(), watched_events);
  if (watch < 0 && errno == ENOSPC) {
    return fail(ErrorCode::limit, "{} has more folders than fs.inotify.max_user_watches allows",
                quote(top_));
  }
  if (watch < 0) {
    if (errno == ENOENT || errno == ENOTDIR || errno == EACCES) return {};
    return fail_system("cannot watch " + quote(path), errno);
  }
  const std::string relative = path.size() > top_.size() ? path.substr(top_.size() + 1) + "/" : "";
  // A folder that was renamed keeps its watch.
  if (const auto known = paths_.find(watch); known != paths_.end()) {
    const auto old = watches_.find(known->second);
    if (old != watches_.end() && old->second == watch) watches_.erase(old);
  }
  paths_[watch] = relative;
  watches_[relative] = watch;
  return {};
}

Result<FolderWatcher::Changes> FolderWatcher::wait(Instant deadline, const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { ::eventfd_write(wake_.get(), 1); });
  std::array<pollfd, 3> waited{
      {{inotify_.get(), POLLIN, 0}, {wake_.get(), POLLIN, 0}, {mount_table_.get(), POLLPRI, 0}}};
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  const auto timeout = static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT32_MAX));
  if (::poll(waited.data(), waited.size(), have_mounts_changed_ ? 0 : timeout) < 0 &&
      errno != EINTR)
    return fail_system("cannot watch " + quote(top_), errno);
  if (waited[2].revents != 0) read_mounts();
  Changes changes{.needs_scan = std::exchange(have_mounts_changed_, false)};
  if (waited[0].revents != 0) read_events(changes);
  return changes;
}

void FolderWatcher::read_events(Changes& changes) {
  std::vector<char> buffer(event_buffer_bytes);
  const ssize_t size = ::read(inotify_.get(), buffer.data(), buffer.size());
  for (std::size_t at = 0; std::cmp_less(at, size);) {
    inotify_event event{};
    std::memcpy(&event, &buffer[at], sizeof event);
    const std::string name = event.len == 0 ? "" : &buffer[at + sizeof event];
    at += sizeof event + event.len;
    const auto has = [mask = event.mask](std::uint32_t bits) { return (mask & bits) != 0; };
    if (has(IN_Q_OVERFLOW | IN_UNMOUNT)) changes.needs_scan = true;
    const auto found = paths_.find(event.wd);
    if (found == paths_.end()) continue;
    const std::string path = found->second + name;
    if (has(IN_IGNORED)) {
      const auto listed = watches_.find(path);
      if (listed != watches_.end() && listed->second == event.wd) watches_.erase(listed);
      paths_.erase(found);
    }
    // A folder's parent tells of the folder itself.
    if (name.empty() && !path.empty()) continue;
    changes.list.push_back({path, has(name_events), has(IN_DELETE)});
    if (has(IN_MOVED_FROM) && has(IN_ISDIR)) forget_under(path + "/");
  }
}

// The folder may have left the tree. If it has not, its new name is scanned.
void FolderWatcher::forget_under(const std::string& folder) {
  auto next = watches_.lower_bound(folder);
  for (; next != watches_.end() && next->first.starts_with(folder); next = watches_.erase(next)) {
    ::inotify_rm_watch(inotify_.get(), next->second);
    paths_.erase(next->second);
  }
}

const std::set<std::string>& FolderWatcher::mounts() {
  pollfd table{mount_table_.get(), POLLPRI, 0};
  if (::poll(&table, 1, 0) > 0) read_mounts();
  return mounts_;
}

void FolderWatcher::read_mounts() {
  const std::unique_ptr<FILE, decltype(&::endmntent)> table(::setmntent(mount_table_path, "re"),
                                                            ::endmntent);
  if (!table) return;
  std::set<std::string> found;
  std::vector<char> line(std::size_t{4} * PATH_MAX);
  for (mntent mount{};
       ::getmntent_r(table.get(), &mount, line.data(), static_cast<int>(line.size())) != nullptr;) {
    if (is_at_or_under(top_, mount.mnt_dir) || is_at_or_under(mount.mnt_dir, top_))
      found.insert(mount.mnt_dir);
  }
  have_mounts_changed_ = have_mounts_changed_ || (!mounts_.empty() && found != mounts_);
  mounts_ = std::move(found);
}

}  // namespace dagferry::runtime
