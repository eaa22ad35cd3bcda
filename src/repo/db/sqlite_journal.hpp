#pragma once

#include "repo/db/database.hpp"
#include "repo/reserve.hpp"
#include "storage/journal.hpp"

namespace dagferry::repo {

class SqliteJournal final : public storage::Journal {
 public:
  static Result<std::unique_ptr<SqliteJournal>> open(FileSystem& file_system,
                                                     const std::string& path,
                                                     const Notify& notify = {});
  explicit SqliteJournal(Database database) : database_(std::move(database)) {}

  // If the journal was of format 1, gives each row a new body, and leaves no trace of the old ones
  // in the file. After a crash, `migrate` may be given bodies that it has made.
  Result<void> migrate_bodies(const std::function<Bytes(const storage::JournalRow&)>& migrate);

  // Lets transfers end on a full disk, or what they hold could never be deleted. `reserve` must
  // outlive the journal.
  void use_reserve(Reserve& reserve) { reserve_ = &reserve; }

  Result<void> write(const std::vector<storage::JournalRow>& rows) override;
  Result<void> trim(std::int64_t finished_before, std::size_t keep) override;
  Result<void> remove(const std::vector<std::string>& ids) override;
  Result<void> for_each_unfinished(const OnRow& on_row) override;
  Result<std::vector<std::string>> select(const storage::JournalFilter& filter) override;
  Result<std::set<std::string>> peers() override;
  Result<std::optional<storage::JournalRow>> find(std::string_view id) override;
  Result<std::optional<storage::JournalRow>> latest_of(std::string_view channel) override;

  SharedDatabase& database() { return database_; }

 private:
  Result<void> write_endings(Database& database, const std::vector<storage::JournalRow>& rows);

  Reserve* reserve_ = nullptr;
  SharedDatabase database_;
};

}  // namespace dagferry::repo
