#include "repo/db/rewrite.hpp"

#include <sqlite3.h>

#include "repo/db/commit_counter.hpp"

namespace dagferry::repo {
namespace {

// Returns whether it got every row.
Result<bool> copy_rows(SqliteConnection& source, const std::string& table, SqliteConnection& target,
                       bool backward) {
  TRY(source.run_script(backward ? "PRAGMA reverse_unordered_selects = ON"
                                 : "PRAGMA reverse_unordered_selects = OFF"));
  const auto end_early = [&source]() -> Result<bool> {
    const Error error = source.last_error().error();
    const bool lacks_table = sqlite3_errcode(source.get()) == SQLITE_ERROR;
    if (error.code == ErrorCode::corrupt || lacks_table) return false;
    return std::unexpected(error);
  };
  const auto select = source.compile(fmt::format("SELECT * FROM {} NOT INDEXED", table).c_str());
  if (!select) return end_early();
  const int columns = sqlite3_column_count(select.get());
  std::string marks = "?";
  for (int column = 1; column < columns; ++column) marks += ", ?";
  const auto insert =
      target.compile(fmt::format("INSERT OR IGNORE INTO {} VALUES ({})", table, marks).c_str());
  if (!insert) return false;

  while (true) {
    const int status = sqlite3_step(select.get());
    if (status == SQLITE_DONE) return true;
    if (status != SQLITE_ROW) return end_early();
    for (int column = 0; column < columns; ++column)
      sqlite3_bind_value(insert.get(), column + 1, sqlite3_column_value(select.get(), column));
    if (sqlite3_step(insert.get()) != SQLITE_DONE) return target.last_error();
    sqlite3_reset(insert.get());
  }
}

// Returns whether it got every row. The tables are made from our own scripts, since the file's
// account of them may be damaged too.
Result<bool> write_copy(FileSystem& file_system, const std::string& path, const std::string& copy,
                        Migrations migrations) {
  SqliteConnection source =
      TRY(SqliteConnection::open(file_system, path, SqliteConnection::Checksums::on));
  // Without this, nothing can be read from a file that was cut short.
  TRY(source.run_script("PRAGMA writable_schema = ON"));
  const Result<std::size_t> found = read_format(source, migrations);
  if (!found && found.error().code != ErrorCode::corrupt) return std::unexpected(found.error());
  const std::size_t format = found.value_or(0);

  SqliteConnection target =
      TRY(SqliteConnection::open(file_system, copy, SqliteConnection::Checksums::on));
  TRY(target.run_script(
      "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL;"));
  TRY(target.run_script(("BEGIN;" + migration_script(migrations, 0, format)).c_str()));
  std::vector<std::string> tables;
  TRY(
      target.run("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'commits' "
                 "ORDER BY name = 'sqlite_sequence'",
                 {}, [&tables](const Row& row) {
                   tables.push_back(row.text(0));
                   return true;
                 }));
  bool is_whole = format > 0;
  for (const std::string& table : tables) {
    TRY(target.run_script(fmt::format("DELETE FROM {}", table).c_str()));
    if (TRY(copy_rows(source, table, target, false))) continue;
    // The rows past the damage are read from the other end.
    is_whole = false;
    TRY(copy_rows(source, table, target, true));
  }
  TRY(target.run_script("COMMIT"));
  if (!is_whole) return false;

  const Result<void> counted = CommitCounter().open(source);
  if (!counted && counted.error().code == ErrorCode::corrupt) return false;
  TRY(counted);
  // The log is about to be removed, and a crash can come before the copy is in place.
  TRY(source.checkpoint());
  return true;
}

}  // namespace

Result<void> rewrite_database(FileSystem& file_system, const std::string& path,
                              Migrations migrations) {
  const std::string copy = copy_path_of(path);
  TRY(file_system.remove_if_present(copy));
  const Result<bool> is_whole = write_copy(file_system, path, copy, migrations);
  if (!is_whole) {
    std::ignore = file_system.remove(copy);
    return std::unexpected(is_whole.error());
  }
  TRY(TRY(file_system.open(copy, O_RDWR)).sync());
  // The old log would ruin the new file.
  TRY(file_system.remove_if_present(log_path_of(path)));
  TRY(file_system.sync_folder(parent_of(path)));
  if (!*is_whole) TRY(file_system.rename(path, damaged_path_of(path), true));
  TRY(file_system.remove_if_present(commits_path_of(path)));
  TRY(file_system.sync_folder(parent_of(path)));
  TRY(file_system.rename(copy, path, true));
  return file_system.sync_folder(parent_of(path));
}

Result<void> finish_rewrite(FileSystem& file_system, const std::string& path) {
  if (TRY(file_system.status_of(path)) || !TRY(file_system.status_of(copy_path_of(path))))
    return {};
  TRY(file_system.rename(copy_path_of(path), path, false));
  return file_system.sync_folder(parent_of(path));
}

}  // namespace dagferry::repo
