#pragma once

#include "base/os/last_folder.hpp"
#include "repo/output/entry_planner.hpp"
#include "repo/output/folder_listing.hpp"
#include "unixfs/folder_delta.hpp"

namespace dagferry::repo {

// Follows a walk through the folders of a destination, and gathers the UpdatePlan. It makes new
// folders and symlinks as it goes, unless the plan is a dry run, and changes nothing that the user
// can have. It never follows a symlink: each folder on a path was made or checked by us.
class TreePlanner {
 public:
  // Whether the DAG's current folder has this name too.
  using HasSibling = std::function<Result<bool>(std::string_view)>;

  // The references must outlive the planner.
  TreePlanner(WriteBatch& batch, const OutputSpec& spec, UpdatePlan& plan, ChangeLog& log,
              mode_t umask, std::vector<std::string> earlier_requests, HasSibling has_sibling);

  // The size of the file of this name in the current folder, if it is known to have this content.
  // locate() must then follow.
  std::optional<std::uint64_t> size_if_right(std::string_view name, const Cid& content);
  // The current folder's device, if the walk has made it, so that nothing can be in the way.
  [[nodiscard]] std::optional<dev_t> device_of_new_folder() const;

  // Finds the entry's place in the current folder, and what is there. The top entry's name is
  // empty. Returns false if the entry is skipped.
  Result<bool> locate(std::string_view name, PlannedEntry& entry);
  // One of the next four follows, for an entry that was located.
  // Returns false if the folder is skipped. Otherwise it is the current one until leave_folder().
  // With a `delta`, which must last that long, a folder that is there is not listed.
  Result<bool> enter_folder(const PlannedEntry& entry, unixfs::FolderDelta* delta);
  Result<void> plan_symlink(const PlannedEntry& entry);
  // `record` is for the index, and has the file's present fingerprint.
  Result<void> keep_file(const PlannedEntry& entry, FileRecord record);
  // In two parts. The file's part is written in between.
  Result<EntryPlanner::Decision> begin_file(const PlannedEntry& entry);
  Result<void> end_file(const PlannedEntry& entry, EntryPlanner::Decision decision);
  // Extra entries can be told only if the walk has met all of the folder's names.
  Result<void> leave_folder(bool whole);

  // Whether an earlier run has left this part in the current folder. It then does not count as
  // extra.
  Result<bool> use_part(const std::string& staging);
  // Logs the entry as skipped, unless the error concerns more than that, or it is the top entry.
  Result<void> skip(const PlannedEntry& entry, const FileError& error);
  // For a walk that ends early: the steps that give the open folders their modes, innermost first.
  std::deque<Step> abandon();

 private:
  struct Folder {
    // Where its entries go. That is a staging name while something of another kind has its own.
    std::string path;
    // As the summary names its entries: empty, or ending in a slash.
    std::string prefix;
    // Both are absent if the walk has made the folder, so that nothing can be in the way.
    std::optional<FolderListing> listing;
    unixfs::FolderDelta* delta = nullptr;
    // Absent if there are too many to hold. Each entry is then looked up alone.
    std::optional<FolderRecords> records;
    FileStatus status{};
    // Its step gives it its mode and date, once all in it has been done.
    EntryPlanner::Decision decision;
    // The steps that give a staged or respelled folder its name, after that.
    std::vector<Step> naming;
    // The plan's last steps from here on are under it.
    std::size_t first_last_step = 0;
    bool has_entries = false;
    bool is_unlocked = false;
    // Two of the DAG's names lead to one entry, so an entry that looks extraneous may not be.
    bool has_collision = false;

    [[nodiscard]] bool is_new() const { return !listing && delta == nullptr; }
  };

  Result<bool> locate_top(PlannedEntry& entry);
  Result<bool> locate_in_listing(std::string_view name, PlannedEntry& entry);
  Result<void> locate_in_delta(std::string_view name, PlannedEntry& entry);
  Result<bool> check_replaceable(const PlannedEntry& entry);
  Result<bool> open_existing(const PlannedEntry& entry, Folder& folder);
  Result<bool> make_folder(const PlannedEntry& entry, Folder& folder);
  Result<void> unlock(Folder& folder);
  Result<void> unlock_current();
  Result<void> add_kept(const PlannedEntry& entry, EntryPlanner::Decision decision);
  void add_record(const PlannedEntry& entry, Written record);
  std::optional<Step> take_respelling(const PlannedEntry& entry);
  bool skip(const PlannedEntry& entry, std::string reason);

  WriteBatch* batch_;
  FileSystem* file_system_;
  const OutputSpec* spec_;
  UpdatePlan* plan_;
  ChangeLog* log_;
  EntryPlanner entries_;
  ExtraneousFiles extraneous_;
  HasSibling has_sibling_;
  std::vector<Folder> folders_;
  // The total size of their `records`.
  std::size_t held_records_ = 0;
  // The DAG's path for the entry that was located last, if the disk spells it in another way.
  std::string respelled_path_;
  LastFolder calls_{*file_system_};
  // Of the file that size_if_right() has just found.
  std::optional<FileStatus> next_status_;
};

}  // namespace dagferry::repo
