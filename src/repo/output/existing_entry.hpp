#pragma once

#include "repo/output/folder_records.hpp"
#include "repo/repo.hpp"
#include "storage/block_source.hpp"

namespace dagferry::repo {

// What a destination has at one path now, beside what the manifest says that we wrote there.
class ExistingEntry {
 public:
  // `store` has the inner blocks of files' DAGs. Both references must outlive the entry.
  static Result<ExistingEntry> look_up(Repo& repo, storage::BlockSource& store, std::string path,
                                       const FileStatus& status);

  // The same, with records that have already been read.
  ExistingEntry(Repo& repo, storage::BlockSource& store, std::string path, const FileStatus& status,
                PathRecords records);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const FileStatus& status() const { return status_; }
  // `none` for a FIFO, a socket or a device.
  [[nodiscard]] Content::Kind kind() const;
  [[nodiscard]] const std::optional<Written>& written() const { return written_; }
  // The index's record that has this content and the file's present fingerprint, or null.
  [[nodiscard]] const FileRecord* record_of(const Cid& content) const;
  // We wrote it, nobody has since, and verification has found it damaged.
  [[nodiscard]] bool is_corrupt() const;

  // Reads a file only if no record vouches for it. False if there is no telling.
  [[nodiscard]] Result<bool> has(const Content& content) const;
  // What we wrote, if it is still that. Otherwise the entry is the user's.
  [[nodiscard]] Result<std::optional<Content>> our_content() const;

  // As the user sees it, also if a crash has left the folder writable for us.
  [[nodiscard]] mode_t mode() const;
  // Without a record, any mode but the one that new entries get counts as the user's.
  [[nodiscard]] bool has_users_mode(mode_t default_mode) const;

 private:
  Repo* repo_;
  storage::BlockSource* store_;
  std::string path_;
  FileStatus status_;
  std::string fingerprint_;
  std::optional<Written> written_;
  // Of a file: the index's records of its path, without those of parts.
  std::vector<FileRecord> records_;
};

// Takes back the records under `folder` of the changes that an interrupted fetch never made. A
// later version may lack those paths, and its fetch would then confirm contents or modes that are
// not there.
Result<void> take_back_unmade_records(Repo& repo, storage::BlockSource& store,
                                      const std::string& folder);

}  // namespace dagferry::repo
