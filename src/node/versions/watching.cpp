#include "node/versions/watching.hpp"

#include "base/text.hpp"
#include "node/imports.hpp"
#include "node/serving.hpp"
#include "node/start_thread.hpp"

namespace dagferry::detail {
namespace {

using std::chrono::steady_clock;

// Changes are gathered until they pause, but not for ever.
constexpr Duration change_pause = std::chrono::milliseconds(50);
constexpr Duration change_gathering_max = std::chrono::seconds(1);
// Removals get longer, so that a tree which is being emptied is not published half-way.
constexpr Duration removal_pause = std::chrono::milliseconds(500);
constexpr Duration removal_gathering_max = std::chrono::seconds(30);

// No event tells of a write through a memory map, a hard link or another machine.
constexpr Duration scan_interval = std::chrono::minutes(15);
constexpr Duration scan_interval_without_events = std::chrono::seconds(10);
constexpr Duration scan_retry_min = std::chrono::seconds(1);
constexpr Duration scan_retry_max = std::chrono::seconds(30);
// Scans that no event asks for take at most one part in this many of the time.
constexpr int scan_time_divisor = 20;
// No event tells that the path has come to lead elsewhere, as when a symlink is swapped.
constexpr Duration top_check_interval = std::chrono::seconds(1);
constexpr std::size_t watch_notices_remembered = 4096;

}  // namespace

Result<void> check_names(const ServeOptions& options) {
  if (options.watch && options.sources.empty())
    return fail(ErrorCode::invalid_argument, "watching needs a path");
  std::set<std::string> names;
  for (const AddRequest& source : options.sources) {
    if (options.watch && source.descriptor >= 0)
      return fail(ErrorCode::invalid_argument, "a stream cannot be watched");
    if (options.watch && is_object_url(source.path.native()))
      return fail(ErrorCode::invalid_argument,
                  "a bucket cannot be watched; add it again from time to time");
    if (options.watch && source.name.empty())
      return fail(ErrorCode::invalid_argument, "a path that is watched needs a name");
    if (!source.name.empty() && !names.insert(TRY(parse_peer_name(source.name))).second)
      return fail(ErrorCode::invalid_argument, "two paths have the name {}", quote(source.name));
  }
  return {};
}

Watching::Watching(Core& core, AddRequest source, const ServeOptions& callbacks)
    : core_(&core),
      source_(std::move(source)),
      on_notice_(callbacks.on_notice),
      on_version_(callbacks.on_version),
      collector_(core) {
  cache_.on_folder = std::bind_front(&Watching::watch_folder, this);
}

Result<repo::Import> Watching::read_first(const Watch& watch) {
  repo::Import imported = TRY(read(watch));
  share_ = imported.share.id;
  sequence_ = imported.share.roots.front().sequence;
  return imported;
}

Result<void> Watching::start() {
  thread_ = TRY(start_thread(std::bind_front(&Watching::run, this)));
  return {};
}

void Watching::run(const std::stop_token& stop) {
  std::string trouble;
  for (Duration retry = scan_retry_min; !stop.stop_requested();) {
    Result<void> done = gather_changes(stop);
    const Instant began = steady_clock::now();
    if (done) done = publish(stop);
    if (done || stop.stop_requested()) {
      trouble.clear();
      retry = scan_retry_min;
      continue;
    }
    if (std::exchange(trouble, done.error().message) != done.error().message && on_notice_)
      on_notice_(fmt::format("no new version of {}: {}", quote(source_.path.native()), trouble));
    const Instant now = steady_clock::now();
    needs_scan_ = true;
    rested_at_ = now + std::max(scan_retry_min, now - began);
    scan_at_ = now + std::max(retry, (now - began) * scan_time_divisor);
    retry = std::min(2 * retry, scan_retry_max);
  }
}

Result<void> Watching::gather_changes(const std::stop_token& stop) {
  std::optional<Instant> first;
  Instant changes_end;
  Instant removals_end;
  for (Instant ready = scan_at_;;) {
    const Instant deadline = std::min(ready, steady_clock::now() + top_check_interval);
    runtime::FolderWatcher::Changes changes = TRY(watcher_->wait(deadline, stop));
    if (stop.stop_requested()) return fail_interrupted();
    const Instant now = steady_clock::now();
    if (!needs_scan_ && changes.list.empty()) changes.needs_scan |= is_top_replaced();
    needs_scan_ = needs_scan_ || changes.needs_scan || now >= scan_at_;

    if (changes.needs_scan || !changes.list.empty()) {
      const Instant since = first.value_or(now);
      first = since;
      changes_end = std::min(now + change_pause, since + change_gathering_max);
      for (const runtime::FolderWatcher::Change& change : changes.list) {
        cache_.note_change(change.path, change.is_replaced);
        if (change.is_removed)
          removals_end = std::min(now + removal_pause, since + removal_gathering_max);
      }
      ready = std::max({changes_end, removals_end, rested_at_});
    }
    if (now >= ready) return {};
  }
}

Result<void> Watching::publish(const std::stop_token& stop) {
  repo::Import imported = TRY(read({.stop = stop}));
  const Watch watch{.on_notice = std::bind_front(&Watching::notify, this), .stop = stop};
  notify_of_gaps(imported, source_, watch);
  TRY(note_import(*core_, imported.share, false, watch));
  // The name may have been removed meanwhile, and so be another share now.
  core_->served().replace_share(std::exchange(share_, imported.share.id), imported.share.id);
  TRY(core_->note_name(imported.share.name()));
  const NameVersion version = versions_of(imported.share).front();
  if (std::exchange(sequence_, version.sequence) != version.sequence && on_version_)
    on_version_(version);
  collector_.collect_if_due(watch);
  return {};
}

Result<repo::Import> Watching::read(const Watch& watch) {
  const Instant began = steady_clock::now();
  const bool scans = std::exchange(needs_scan_, false) || is_top_replaced();
  if (scans) TRY(begin_scan());
  repo::ImportSpec spec = import_spec(source_, false);
  spec.path = watcher_->top();
  spec.cache = &cache_;
  spec.name.confirm = std::bind_front(&Watching::check_mounts, this);
  repo::Import imported = TRY(repo::import(core_->repo(), spec, watch));

  const Instant now = steady_clock::now();
  const Duration interval = misses_events_ ? scan_interval_without_events : scan_interval;
  if (scans) {
    scan_at_ = now + std::max(interval, (now - began) * scan_time_divisor);
  } else {
    scan_at_ = misses_events_ ? std::min(scan_at_, now + interval) : scan_at_;
    rested_at_ = now + (now - began);
  }
  return imported;
}

// A new watcher has none of the watches that lost events may have left behind.
Result<void> Watching::begin_scan() {
  cache_.clear();
  FileSystem& file_system = core_->repo().file_system();
  const std::string top = TRY(file_system.resolve(source_.path));
  top_ = TRY(file_system.status_of(top)).value_or(FileStatus());
  if (!S_ISDIR(top_.st_mode) && !S_ISREG(top_.st_mode))
    return fail(ErrorCode::invalid_argument, "only a file or a folder can be watched");
  if (watcher_ && watcher_->top() != top) mounts_.clear();
  watcher_ = std::make_unique<runtime::FolderWatcher>(TRY(runtime::FolderWatcher::open(top)));
  mounts_.merge(std::set(watcher_->mounts()));
  misses_events_ = false;
  watch_folder(top);
  return {};
}

void Watching::watch_folder(const std::string& path) {
  const Result<void> added = watcher_->add(path);
  if (added || std::exchange(misses_events_, true)) return;
  notify(added.error().message + "; some changes are found only by scanning, and so take longer");
}

bool Watching::is_top_replaced() const {
  FileSystem& file_system = core_->repo().file_system();
  const auto top = file_system.resolve(source_.path);
  if (!top || *top != watcher_->top()) return true;
  const auto status = file_system.status_of(*top).value_or(std::nullopt);
  return !status || !is_same_inode(*status, top_);
}

Result<void> Watching::check_mounts() {
  const std::set<std::string>& present = watcher_->mounts();
  for (const std::string& mount : mounts_) {
    if (present.contains(mount) || source_.allow_empty) continue;
    return fail(ErrorCode::source_changed,
                "{} is no longer mounted; mount it, or restart to go on without it", quote(mount));
  }
  return {};
}

void Watching::notify(std::string_view notice) {
  if (noticed_.size() >= watch_notices_remembered) noticed_.clear();
  if (on_notice_ && noticed_.emplace(notice).second) on_notice_(notice);
}

}  // namespace dagferry::detail
