#pragma once

#include <mutex>
#include <set>

#include "repo/reserve.hpp"
#include "repo/sqlite.hpp"

namespace dagferry::repo {

// A transfer's record, and what it is looked up by.
struct JournalRow {
  std::string id;
  // Of a channel that a peer opened. Several rows can share one.
  std::string channel;
  // In milliseconds since 1970.
  std::optional<std::int64_t> finished;
  Bytes body;

  // Copies of what the body says, to choose rows by. They are not read back.
  std::string peer;
  std::int64_t status = 0;
  std::int64_t created = 0;
};

// Each part is ignored if left empty.
struct JournalFilter {
  std::string id_prefix;
  std::string peer;
  // A bit for each status.
  std::uint64_t statuses = 0;
  // Of its end, or else of its opening.
  std::optional<std::int64_t> until;
};

// The transfers of a repo. Safe to use from several threads.
class Journal {
 public:
  using OnRow = std::function<void(JournalRow)>;

  static Result<std::unique_ptr<Journal>> open(FileSystem& file_system, const std::string& path,
                                               const Notify& notify = {});
  explicit Journal(Database database) : database_(std::move(database)) {}

  // If the journal was of format 1, gives each row a new body, and leaves no trace of the old ones
  // in the file. After a crash, `migrate` may be given bodies that it has made.
  Result<void> migrate_bodies(const std::function<Bytes(const JournalRow&)>& migrate);

  // Lets transfers end on a full disk, or what they hold could never be deleted. `reserve` must
  // outlive the journal.
  void use_reserve(Reserve& reserve) { reserve_ = &reserve; }

  // Durable on return. If it fails, at most the ends of known transfers were written.
  Result<void> write(const std::vector<JournalRow>& rows);
  // Drops the rows that finished before this time, and all finished ones but the latest `keep`.
  Result<void> trim(std::int64_t finished_before, std::size_t keep);
  // Also gives their space back.
  Result<void> remove(const std::vector<std::string>& ids);

  // `on_row` must not use the journal.
  Result<void> for_each_unfinished(const OnRow& on_row);
  // Oldest first.
  Result<std::vector<std::string>> select(const JournalFilter& filter);
  Result<std::set<std::string>> peers();
  Result<std::optional<JournalRow>> find(std::string_view id);
  Result<std::optional<JournalRow>> latest_of(std::string_view channel);
  Result<void> check(const Notify& notify);

 private:
  Result<void> write_endings(const std::vector<JournalRow>& rows);

  Reserve* reserve_ = nullptr;
  std::mutex mutex_;
  Database database_;
};

}  // namespace dagferry::repo
