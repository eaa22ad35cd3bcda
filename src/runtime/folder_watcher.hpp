#pragma once

#include <map>
#include <set>
#include <stop_token>
#include <unordered_map>

#include "base/os/file.hpp"
#include "base/time.hpp"

namespace dagferry::runtime {

// Hears of the changes under one path, through inotify. For one thread at a time.
class FolderWatcher {
 public:
  struct Change {
    // Relative to the top, and empty for the top itself.
    std::string path;
    // Something else may have the name now.
    bool is_replaced = false;
    bool is_removed = false;
  };

  struct Changes {
    std::vector<Change> list;
    // The list is not complete: events were lost, or something was mounted or unmounted.
    bool needs_scan = false;
  };

  // `top` is absolute, has no symlinks, and may be a file.
  static Result<FolderWatcher> open(std::string top);

  // Each folder needs this, before it is listed. It ignores one that is gone or unreadable.
  Result<void> add(const std::string& path);
  // Returns nothing at `deadline`, or on a stop.
  Result<Changes> wait(Instant deadline, const std::stop_token& stop);

  [[nodiscard]] const std::string& top() const { return top_; }
  // The mount points above the top, at it and under it.
  const std::set<std::string>& mounts();

 private:
  void read_events(Changes& changes);
  void forget_under(const std::string& folder);
  void read_mounts();

  std::string top_;
  Descriptor inotify_;
  Descriptor wake_;
  // Not open if the system has no /proc.
  Descriptor mount_table_;
  std::set<std::string> mounts_;
  bool have_mounts_changed_ = false;
  // Relative to the top. A folder's path ends in a slash.
  std::unordered_map<int, std::string> paths_;
  std::map<std::string, int> watches_;
};

}  // namespace dagferry::runtime
