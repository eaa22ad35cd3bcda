#pragma once

#include <thread>

#include "node/versions/auto_collector.hpp"
#include "runtime/folder_watcher.hpp"

namespace dagferry::detail {

// Fails with `invalid_argument` unless the sources' names differ, and suit watching.
Result<void> check_names(const ServeOptions& options);

// Publishes a new version of one name whenever its files change, on a thread of its own.
class Watching {
 public:
  Watching(Core& core, AddRequest source, const ServeOptions& callbacks);

  // Reads the whole source, on the caller's thread. start() follows once that is on offer.
  Result<repo::Import> read_first(const Watch& watch);
  Result<void> start();

 private:
  void run(const std::stop_token& stop);
  // Returns once the changes have paused, or a scan is due.
  Result<void> gather_changes(const std::stop_token& stop);
  Result<void> publish(const std::stop_token& stop);
  Result<repo::Import> read(const Watch& watch);
  Result<void> begin_scan();
  void watch_folder(const std::string& path);
  [[nodiscard]] bool is_top_replaced() const;
  Result<void> check_mounts();
  void notify(std::string_view notice);

  Core* core_;
  AddRequest source_;
  std::function<void(std::string_view)> on_notice_;
  std::function<void(const NameVersion&)> on_version_;
  AutoCollector collector_;

  std::unique_ptr<runtime::FolderWatcher> watcher_;
  FileStatus top_{};
  repo::TreeCache cache_;
  // Each mount point that has been at, above or under the top.
  std::set<std::string> mounts_;
  // Some folder could not be given a watch.
  bool misses_events_ = false;
  bool needs_scan_ = true;
  Instant scan_at_;
  // A source that never stops changing takes at most half of a core.
  Instant rested_at_;
  // Of the version that was read last.
  repo::ShareId share_ = 0;
  std::uint64_t sequence_ = 0;
  std::set<std::string, std::less<>> noticed_;

  std::jthread thread_;
};

}  // namespace dagferry::detail
