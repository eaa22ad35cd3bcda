#include "repo/db/database.hpp"

#include <sqlite3.h>

#include "base/text.hpp"
#include "repo/db/rewrite.hpp"

namespace dagferry::repo {
namespace {

// Reading this many takes about a millisecond, and spares a command that meets the damage later.
constexpr std::int64_t pages_checked_at_open_max = 256;

struct RollBackIfOpen {
  void operator()(sqlite3* connection) const {
    if (sqlite3_get_autocommit(connection) == 0)
      sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
  }
};

}  // namespace

Result<Database> Database::open_as_it_is(FileSystem& file_system, const std::string& path,
                                         Migrations migrations, const Notify& notify) {
  const bool has_old_log = path != in_memory_path && TRY(file_system.status_of(log_path_of(path)));
  Database database(
      TRY(SqliteConnection::open(file_system, path, SqliteConnection::Checksums::on)));
  SqliteConnection& connection = database.connection_;
  const std::size_t found = TRY(read_format(connection, migrations));
  if (connection.checksums().is_first_page_bad())
    return connection.fail_damaged("its first page is damaged");
  if (path != in_memory_path) TRY(database.commits_.open(connection));
  // Until it has its log, a new file is one page with nothing to lose, and needs no journal.
  if (found == 0)
    TRY(connection.run_script("PRAGMA journal_mode = MEMORY; PRAGMA auto_vacuum = INCREMENTAL;"));
  TRY(connection.run_script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -4096;"
      "PRAGMA wal_autocheckpoint = 8000; PRAGMA temp_store = MEMORY;"));
  // After a sync that failed, part of a log may be in the page cache alone. Commits that were added
  // to it would be lost with that part.
  if (has_old_log) {
    const Result<void> emptied = database.checkpoint();
    if (!emptied && emptied.error().code != ErrorCode::disk_full) TRY(emptied);
  }
  if (found > 0 && TRY(connection.select_number("PRAGMA page_count")) <= pages_checked_at_open_max)
    TRY(database.check(notify));
  const bool counts_commits =
      TRY(connection.select_number("SELECT count(*) FROM sqlite_schema WHERE name = 'commits'")) >
      0;
  if (found < migrations.size() || !counts_commits) {
    const std::string script = migration_script(migrations, found, migrations.size());
    TRY(connection.run_script(("BEGIN;" + script + "COMMIT;").c_str()));
  }
  database.is_in_use_ = path != in_memory_path;
  if (database.is_in_use_) connection.begin_marking_damage();
  return database;
}

Result<Database> Database::open(FileSystem& file_system, const std::string& path,
                                Migrations migrations, const Notify& notify) {
  if (path == in_memory_path) return open_as_it_is(file_system, path, migrations, notify);
  TRY(finish_rewrite(file_system, path));
  if (TRY(file_system.status_of(stale_path_of(path))))
    return fail(ErrorCode::corrupt, "{} was found to be damaged", quote(path));
  if (Database database = TRY(open_as_it_is(file_system, path, migrations, notify));
      database.connection_.checksums().are_present()) {
    return database;
  }
  // Only a new file can get checksums. On a full disk, the file stays without them.
  const Result<void> rewritten = rewrite_database(file_system, path, migrations);
  if (!rewritten && rewritten.error().code != ErrorCode::disk_full) TRY(rewritten);
  TRY(finish_rewrite(file_system, path));
  return open_as_it_is(file_system, path, migrations, notify);
}

Result<Database> Database::open_or_salvage(FileSystem& file_system, const std::string& path,
                                           Migrations migrations, const Notify& notify) {
  if (Result<Database> opened = open(file_system, path, migrations, notify);
      opened || opened.error().code != ErrorCode::corrupt) {
    return opened;
  }
  TRY(rewrite_database(file_system, path, migrations));
  TRY(file_system.remove_if_present(stale_path_of(path)));
  if (notify) {
    notify(fmt::format("{} was damaged, and {}", quote(path),
                       TRY(file_system.status_of(damaged_path_of(path)))
                           ? "has lost records; 'dagferry doctor' says what to do"
                           : "has been repaired without loss; check the disk"));
  }
  return open(file_system, path, migrations, notify);
}

Result<Database> Database::open_scratch(FileSystem& file_system, const std::string& path,
                                        const char* schema) {
  SqliteConnection connection =
      TRY(SqliteConnection::open(file_system, path, SqliteConnection::Checksums::off));
  TRY(connection.run_script(
      "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8192;"));
  TRY(connection.run_script(schema));
  return Database(std::move(connection));
}

Result<Database> Database::open_reader() const { return Database(TRY(connection_.open_reader())); }

unsigned Database::version_seen() const {
  unsigned version = 0;
  sqlite3_file_control(connection_.get(), nullptr, SQLITE_FCNTL_DATA_VERSION, &version);
  return version;
}

Result<void> Database::execute(const char* sql, Parameters parameters) {
  return execute_with(sql, parameters);
}

Result<void> Database::execute_with(const char* sql, std::span<const Parameter> parameters) {
  const auto work = [&] {
    return connection_.run(sql, parameters, [](const Row&) { return true; });
  };
  return sqlite3_get_autocommit(connection_.get()) != 0 ? transaction(work) : work();
}

Result<void> Database::query(const char* sql, Parameters parameters,
                             const std::function<void(const Row&)>& on_row) {
  return scan(sql, parameters, [&on_row](const Row& row) {
    on_row(row);
    return true;
  });
}

Result<void> Database::scan(const char* sql, Parameters parameters,
                            const std::function<Result<bool>(const Row&)>& on_row) {
  return connection_.run(sql, parameters, on_row);
}

// A subfolder's rows are passed over by starting again after them. '0' follows '/'.
Result<void> Database::query_folder(const char* sql, int path_column, const std::string& folder,
                                    std::size_t count,
                                    const std::function<void(const Row&)>& on_row) {
  const std::string end = folder + "0";
  for (std::string next = folder + "/"; !next.empty() && count > 0;) {
    const std::string first = std::exchange(next, {});
    TRY(scan(sql, {first, end}, [&](const Row& row) {
      const std::string_view path = as_text(row.bytes(path_column));
      const std::size_t slash = path.find('/', end.size());
      if (slash != std::string_view::npos) {
        next = std::string(path.substr(0, slash)) + "0";
        return false;
      }
      on_row(row);
      return --count > 0;
    }));
  }
  return {};
}

Result<void> Database::transaction(const std::function<Result<void>()>& work) {
  // A reader may hold the log's lock for a moment, and SQLite waits for that only at the start.
  TRY(query("BEGIN IMMEDIATE", {}, {}));
  // Also after an exception, or later changes would join a transaction that nothing commits.
  const std::unique_ptr<sqlite3, RollBackIfOpen> roll_back(connection_.get());
  const std::int64_t changes_before = sqlite3_total_changes64(connection_.get());
  TRY(work());
  return commits_.commit(connection_, sqlite3_total_changes64(connection_.get()) != changes_before);
}

std::int64_t Database::last_row_id() const { return sqlite3_last_insert_rowid(connection_.get()); }

Result<void> Database::check(const Notify& notify) {
  if (is_in_use_) {
    int has_moved = 0;
    sqlite3_file_control(connection_.get(), nullptr, SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved != 0)
      return connection_.fail_damaged("it was deleted or replaced while it was in use");
    if (TRY(connection_.file_system().status_of(connection_.path()))
            .value_or(FileStatus())
            .st_size == 0)
      return connection_.fail_damaged("it was emptied while it was in use");
    // This finds damage to the log, and leaves none that could cost commits later.
    const Result<void> emptied = checkpoint();
    if (!emptied && emptied.error().code != ErrorCode::disk_full) return emptied;
    sqlite3_db_release_memory(connection_.get());
  }
  std::string verdict;
  TRY(query("PRAGMA quick_check(1)", {}, [&verdict](const Row& row) { verdict = row.text(0); }));
  if (verdict != "ok" || connection_.checksums().is_first_page_bad())
    return connection_.fail_damaged("a page in it is damaged");
  if (is_in_use_ && TRY(connection_.file_system().status_of(stale_path_of(connection_.path()))))
    return connection_.fail_damaged("it was found to be damaged");
  if (connection_.checksums().take_corrected() && notify)
    notify(fmt::format("a bit in {} had flipped, and was corrected; check the disk",
                       quote(connection_.path())));
  return {};
}

Result<void> Database::shrink() {
  TRY(checkpoint());
  TRY(connection_.run_script("PRAGMA incremental_vacuum"));
  return checkpoint();
}

}  // namespace dagferry::repo
