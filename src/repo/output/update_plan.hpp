// What a fetch of files is going to do to its destination.
// docs/how-to/update-a-folder.md gives the rules.
#pragma once

#include <deque>
#include <mutex>

#include "repo/entry_errors.hpp"
#include "repo/output/existing_entry.hpp"

namespace dagferry::repo {

// One change to the destination.
struct Step {
  enum class Action : std::uint8_t {
    // Gives `path` to a file's part, or to the folder or symlink that is staged at `source`.
    install,
    // The entry stays, and gets `mode` and `mtime`.
    set_attributes,
    remove,
    // The user's version of a file that the DAG has dropped gets a conflict's name.
    move_aside,
    // The entry is listed under another spelling, and `source` is the DAG's.
    respell,
    // Only goes into the summary.
    report,
  };

  // The entry that the plan found at the path. The user may change it before the step is taken.
  struct Found {
    ino_t inode = 0;
    std::uint64_t size = 0;
    timespec mtime{};
    bool is_ours = false;

    static Found of(const FileStatus& status, bool is_ours) {
      return {status.st_ino, size_of(status), status.st_mtim, is_ours};
    }
    [[nodiscard]] bool matches(const FileStatus& status) const;
  };

  Action action = Action::report;
  Content::Kind kind = Content::Kind::none;
  std::string path;
  // As the summary names it.
  std::string name;
  std::optional<Change::Kind> change;
  std::string source;
  std::optional<Found> found;
  std::optional<mode_t> mode;
  std::optional<timespec> mtime;
  // A file's record, which is completed with its new fingerprint.
  std::unique_ptr<FileRecord> record;
  // It is left out if the DAG turns out to have gaps.
  bool needs_whole_dag = false;
};

struct UpdatePlan {
  // Saved to the manifest before any step that was planned with them is taken.
  std::vector<Written> records;
  // Taken as soon as the blocks that were written before them are durable.
  std::deque<Step> next_steps;
  // Taken once the walk has ended, because what they remove may hold blocks that it needs.
  std::deque<Step> last_steps;
  bool is_dry_run = false;
  // So the files that are replaced can wait among the last steps too.
  bool has_room_for_both_versions = false;

  Result<void> save_records(Manifest manifest);
  // Gives a folder `mode` and all of its owner's rights now, so that we can work in it. Should we
  // crash, the manifest remembers the mode. A later step must set that.
  Result<void> unlock_folder(Repo& repo, Written record, const FileStatus& status, mode_t mode);
};

// Keeps a folder's set-group-ID bit, which it has from its parent.
Result<void> try_set_mode(FileSystem& file_system, const std::string& path,
                          const FileStatus& status, mode_t mode);

inline std::uint64_t disk_bytes_of(const FileStatus& status) {
  return static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE;
}

// NAME.conflict-TIME.EXT. Attempts after the first add a number.
std::string conflict_path_of(const std::string& path, Content::Kind kind, int attempt = 1);
bool is_conflict_name(std::string_view name);

// Counts and lists what a fetch has changed and skipped. Several threads may call its functions.
class ChangeLog {
 public:
  // A first fetch only adds, so it lists nothing.
  explicit ChangeLog(std::uint64_t listed_of_each_kind) : listed_max_(listed_of_each_kind) {}

  void add(Change::Kind kind, const std::string& name, std::string kept_as = {});
  void skip(const std::string& name, std::string reason);
  void skip(const std::string& name, const FileError& error);

  Changes changes;
  Skipped skipped;

 private:
  std::uint64_t& count_for(Change::Kind kind);

  std::uint64_t listed_max_;
  std::mutex mutex_;
};

}  // namespace dagferry::repo
