#pragma once

#include "repo/db/database.hpp"
#include "repo/storage_types.hpp"

namespace dagferry::repo {

// The index's FileRecords. BlockIndex describes the functions of the same names. For one thread at
// a time.
class FileTable {
 public:
  static constexpr const char* schema = R"(
    CREATE TABLE files (
      id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL, staging BLOB NOT NULL,
      is_pack INTEGER NOT NULL, fingerprint BLOB NOT NULL, extent INTEGER NOT NULL,
      recipe BLOB NOT NULL, content BLOB NOT NULL, content_total_size INTEGER NOT NULL,
      whole_share INTEGER NOT NULL);
    CREATE INDEX files_by_path ON files (path);
    CREATE INDEX packs ON files (extent) WHERE is_pack;
  )";

  using Files = Result<std::vector<FileRecord>>;

  // Both must outlive the table. A `whole_share` that is in `withdrawn` reads as zero.
  FileTable(Database& database, const Shares& withdrawn)
      : database_(&database), withdrawn_(&withdrawn) {}

  // The highest ID that was ever recorded.
  Result<FileId> last_id();
  Result<bool> has_file(FileId id);
  Files files_from(FileId first, std::size_t count);
  Files files_at(std::string_view path);
  Files files_in(const std::string& folder, std::size_t count);
  Files files_under(const std::string& path, std::size_t count);
  Files packs_smaller_than(std::uint64_t bytes);

  // Only within a transaction.
  Result<void> apply(const BlockIndex::Changes& changes);
  void forget(FileId file);
  Result<void> set_fingerprint(FileId file, const Fingerprint& fingerprint);
  Result<void> clear_whole_share(ShareId share);
  Result<void> remove_files(const std::vector<FileId>& files);
  Result<void> remove_files_under(const std::vector<std::string>& paths);
  Result<void> move_files_under(const std::string& from, const std::string& to);

 private:
  [[nodiscard]] FileRecord decode(const Row& row) const;
  Files select(const char* sql, Database::Parameters parameters, std::size_t count = SIZE_MAX);
  Result<void> drop_records_outdated_by(std::span<const FileRecord> files);
  Result<void> write_records(std::span<const FileRecord> files);

  Database* database_;
  const Shares* withdrawn_;
  std::set<FileId> forgotten_;
};

}  // namespace dagferry::repo
