#include "repo/db/commit_counter.hpp"

#include <utility>

namespace dagferry::repo {
namespace {

// The number twice, so that a damaged record is not believed.
Bytes encode_commits(std::uint64_t count) {
  Bytes record = to_bytes(big_endian_word(count));
  append(record, big_endian_word(~count));
  return record;
}

}  // namespace

Result<void> CommitCounter::open(SqliteConnection& connection) {
  file_ = TRY(
      connection.file_system().open(commits_path_of(connection.path()), O_RDWR | O_CREAT, 0600));
  const SharedBytes record = TRY(file_.read_at(0, 2 * sizeof(std::uint64_t)));
  if (record.size() < sizeof(std::uint64_t)) return {};
  const std::uint64_t made = read_big_endian_word(record.view());
  if (!equal(record.view(), encode_commits(made))) return {};
  const bool has_table =
      TRY(connection.select_number("SELECT count(*) FROM sqlite_schema WHERE name = 'commits'")) >
      0;
  const std::int64_t kept =
      has_table ? TRY(connection.select_number("SELECT count FROM commits")) : 0;
  if (std::cmp_less(kept, made)) return connection.fail_damaged("its latest changes are lost");
  return {};
}

Result<void> CommitCounter::commit(SqliteConnection& connection, bool has_changes) {
  const bool counts = file_.is_open() && has_changes;
  // SQLite syncs the name of a new log too, but takes no notice if that fails.
  if (counts && !has_synced_folder_)
    TRY(connection.file_system().sync_folder(parent_of(connection.path())));
  has_synced_folder_ = has_synced_folder_ || counts;
  const std::int64_t count =
      counts ? TRY(connection.select_number("UPDATE commits SET count = count + 1 RETURNING count"))
             : 0;
  TRY(connection.run("COMMIT", {}, {}));
  if (counts) std::ignore = file_.write_at(0, encode_commits(static_cast<std::uint64_t>(count)));
  return {};
}

}  // namespace dagferry::repo
