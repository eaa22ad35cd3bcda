#include "repo/db/sqlite.hpp"

#include <sqlite3.h>

#include <cerrno>
#include <utility>

#include "base/text.hpp"

namespace dagferry::repo {
namespace {

constexpr std::string_view in_memory = ":memory:";
constexpr std::uint64_t sqlite_page_bytes = 4096;
// Reading this many takes about a millisecond, and spares a command that meets the damage later.
constexpr std::int64_t pages_checked_at_open_max = 256;

// The number twice, so that a damaged record is not believed.
Bytes encode_commits(std::uint64_t count) {
  Bytes record = to_bytes(big_endian_word(count));
  append(record, big_endian_word(~count));
  return record;
}

struct Binder {
  sqlite3_stmt* statement;
  int position;

  int operator()(std::int64_t value) const {
    return sqlite3_bind_int64(statement, position, value);
  }
  int operator()(std::uint64_t value) const { return (*this)(static_cast<std::int64_t>(value)); }
  int operator()(ByteView value) const { return (*this)(as_text(value)); }
  int operator()(std::string_view value) const {
    // A null pointer would bind NULL.
    return sqlite3_bind_blob64(statement, position, value.empty() ? "" : value.data(), value.size(),
                               SQLITE_STATIC);
  }
};

}  // namespace

std::int64_t Row::integer(int column) const { return sqlite3_column_int64(statement_, column); }

ByteView Row::bytes(int column) const {
  const auto* data = static_cast<const std::uint8_t*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Result<void> Database::connect(const char* vfs) {
  sqlite3* connection = nullptr;
  errno = 0;
  const int status =
      sqlite3_open_v2(path_.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, vfs);
  connection_.reset(connection);
  if (status != SQLITE_OK) return last_error();
  // The repo has one owner, so SQLite's own locking would only cost system calls. An owner that is
  // exiting may hold its files for a moment longer than the repo's lock.
  return run_script("PRAGMA busy_timeout = 5000; PRAGMA locking_mode = EXCLUSIVE;");
}

Result<Database> Database::connect_checked(FileSystem& file_system, const std::string& path) {
  Database database(file_system, path);
  database.checksums_ = std::make_unique<PageChecksums>(file_system.sqlite_vfs());
  TRY(database.connect(database.checksums_->vfs_name()));
  int reserved = PageChecksums::reserved_bytes;
  sqlite3_file_control(database.connection_.get(), nullptr, SQLITE_FCNTL_RESERVE_BYTES, &reserved);
  return database;
}

Result<std::size_t> Database::read_format(Migrations migrations) {
  const Result<std::int64_t> found = select_number("PRAGMA user_version");
  if (!found && checksums_->is_first_page_bad()) return fail_damaged("its first page is damaged");
  if (TRY(found) < 0) return fail_malformed();
  if (*found <= std::ssize(migrations)) return static_cast<std::size_t>(*found);
  return fail(ErrorCode::unsupported,
              "{} has format {}, and this dagferry reads up to {}; use a newer dagferry",
              quote(path_), *found, migrations.size());
}

std::string Database::migration_script(Migrations migrations, std::size_t from, std::size_t to) {
  std::string script =
      "CREATE TABLE IF NOT EXISTS commits (id INTEGER PRIMARY KEY, count INTEGER NOT NULL);"
      "INSERT OR IGNORE INTO commits VALUES (1, 0);";
  for (const char* migration : std::span(migrations).subspan(from, to - from)) script += migration;
  return script + fmt::format("PRAGMA user_version = {};", to);
}

Result<Database> Database::open_as_it_is(FileSystem& file_system, const std::string& path,
                                         Migrations migrations, const Notify& notify) {
  const bool has_old_log = path != in_memory && TRY(file_system.status_of(path + "-wal"));
  Database database = TRY(connect_checked(file_system, path));
  const std::size_t found = TRY(database.read_format(migrations));
  if (database.checksums_->is_first_page_bad())
    return database.fail_damaged("its first page is damaged");
  if (path != in_memory) TRY(database.check_commits());
  // Until it has its log, a new file is one page with nothing to lose, and needs no journal.
  if (found == 0)
    TRY(database.run_script("PRAGMA journal_mode = MEMORY; PRAGMA auto_vacuum = INCREMENTAL;"));
  TRY(database.run_script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -4096;"
      "PRAGMA wal_autocheckpoint = 8000; PRAGMA temp_store = MEMORY;"));
  // After a sync that failed, part of a log may be in the page cache alone. Commits that were added
  // to it would be lost with that part.
  if (has_old_log) {
    const Result<void> emptied = database.checkpoint();
    if (!emptied && emptied.error().code != ErrorCode::disk_full) TRY(emptied);
  }
  if (found > 0 && TRY(database.select_number("PRAGMA page_count")) <= pages_checked_at_open_max)
    TRY(database.check(notify));
  const bool counts_commits =
      TRY(database.select_number("SELECT count(*) FROM sqlite_schema WHERE name = 'commits'")) > 0;
  if (found < migrations.size() || !counts_commits) {
    const std::string script = migration_script(migrations, found, migrations.size());
    TRY(database.run_script(("BEGIN;" + script + "COMMIT;").c_str()));
  }
  database.marks_damage_ = path != in_memory;
  return database;
}

Result<Database> Database::open(FileSystem& file_system, const std::string& path,
                                Migrations migrations, const Notify& notify) {
  if (path == in_memory) return open_as_it_is(file_system, path, migrations, notify);
  TRY(finish_rewrite(file_system, path));
  if (TRY(file_system.status_of(stale_path_of(path))))
    return fail(ErrorCode::corrupt, "{} was found to be damaged", quote(path));
  if (Database database = TRY(open_as_it_is(file_system, path, migrations, notify));
      database.checksums_->are_present()) {
    return database;
  }
  // Only a new file can get checksums. On a full disk, that waits for another day.
  const Result<void> rewritten = rewrite(file_system, path, migrations);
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
  TRY(rewrite(file_system, path, migrations));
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
  Database database(file_system, path);
  TRY(database.connect(file_system.sqlite_vfs()));
  TRY(database.run_script(
      "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8192;"));
  TRY(database.run_script(schema));
  return database;
}

Result<void> Database::remove(FileSystem& file_system, const std::string& path) {
  for (const std::string& name :
       {path + "-wal", path + ".new", path, commits_path_of(path), stale_path_of(path)})
    TRY(file_system.remove_if_present(name));
  return file_system.sync_folder(parent_of(path));
}

std::string Database::stale_path_of(const std::string& path) {
  return (path.ends_with(".db") ? path.substr(0, path.rfind('.')) : path) + ".stale";
}

Result<void> Database::mark_as_stale(FileSystem& file_system, const std::string& path) {
  TRY(file_system.open(stale_path_of(path), O_WRONLY | O_CREAT, 0600));
  return file_system.sync_folder(parent_of(path));
}

// A database whose log was deleted or cut short looks sound to SQLite. So the number of commits is
// also kept in a file beside it. That is written after each commit and never synced, and so can
// be behind the database but not ahead of it.
Result<void> Database::check_commits() {
  if (!commits_file_.is_open())
    commits_file_ = TRY(file_system_->open(commits_path_of(path_), O_RDWR | O_CREAT, 0600));
  const SharedBytes record = TRY(commits_file_.read_at(0, 2 * sizeof(std::uint64_t)));
  if (record.size() < sizeof(std::uint64_t)) return {};
  const std::uint64_t made = read_big_endian_word(record.view());
  if (!equal(record.view(), encode_commits(made))) return {};
  const bool has_table =
      TRY(select_number("SELECT count(*) FROM sqlite_schema WHERE name = 'commits'")) > 0;
  const std::int64_t kept = has_table ? TRY(select_number("SELECT count FROM commits")) : 0;
  if (std::cmp_less(kept, made)) return fail_damaged("its latest changes are lost");
  return {};
}

Result<void> Database::commit() {
  const bool counts =
      commits_file_.is_open() && sqlite3_total_changes64(connection_.get()) != changes_at_begin_;
  // SQLite syncs the name of a new log too, but takes no notice if that fails.
  if (counts && !has_synced_folder_) TRY(file_system_->sync_folder(parent_of(path_)));
  has_synced_folder_ = has_synced_folder_ || counts;
  const std::int64_t count =
      counts ? TRY(select_number("UPDATE commits SET count = count + 1 RETURNING count")) : 0;
  TRY(query("COMMIT", {}, {}));
  if (counts)
    std::ignore = commits_file_.write_at(0, encode_commits(static_cast<std::uint64_t>(count)));
  return {};
}

Result<void> Database::check(const Notify& notify) {
  if (marks_damage_) {
    int has_moved = 0;
    sqlite3_file_control(connection_.get(), nullptr, SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved != 0) return fail_damaged("it was deleted or replaced while it was in use");
    if (TRY(file_system_->status_of(path_)).value_or(FileStatus()).st_size == 0)
      return fail_damaged("it was emptied while it was in use");
    // This finds damage to the log, and leaves none that could cost commits later.
    const Result<void> emptied = checkpoint();
    if (!emptied && emptied.error().code != ErrorCode::disk_full) return emptied;
    sqlite3_db_release_memory(connection_.get());
  }
  std::string verdict;
  TRY(query("PRAGMA quick_check(1)", {}, [&verdict](const Row& row) { verdict = row.text(0); }));
  if (verdict != "ok" || checksums_->is_first_page_bad())
    return fail_damaged("a page in it is damaged");
  if (marks_damage_ && TRY(file_system_->status_of(stale_path_of(path_))))
    return fail_damaged("it was found to be damaged");
  if (checksums_->take_corrected() && notify)
    notify(fmt::format("a bit in {} had flipped, and was corrected; check the disk", quote(path_)));
  return {};
}

Result<std::int64_t> Database::select_number(const char* sql) {
  std::int64_t number = 0;
  TRY(query(sql, {}, [&number](const Row& row) { number = row.integer(0); }));
  return number;
}

Database::Statement Database::compile(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr);
  return Statement(statement);
}

Result<void> Database::run_script(const char* sql) {
  if (sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr) == SQLITE_OK) return {};
  return last_error();
}

Result<sqlite3_stmt*> Database::prepare(const char* sql) {
  auto& cached = statements_[sql];
  if (!cached) cached = compile(sql);
  if (!cached) return last_error();
  return cached.get();
}

Result<void> Database::execute(const char* sql, Parameters parameters) {
  return execute_with(sql, parameters);
}

Result<void> Database::execute_with(const char* sql, std::span<const Parameter> parameters) {
  const auto work = [&] { return run(sql, parameters, [](const Row&) { return true; }); };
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
  return run(sql, parameters, on_row);
}

Result<void> Database::run(const char* sql, std::span<const Parameter> parameters,
                           const std::function<Result<bool>(const Row&)>& on_row) {
  sqlite3_stmt* statement = TRY(prepare(sql));
  int position = 0;
  for (const Parameter& parameter : parameters) {
    if (std::visit(Binder{statement, ++position}, parameter) != SQLITE_OK) return last_error();
  }
  errno = 0;
  Result<bool> going = true;
  while (going.value_or(false)) {
    const int status = sqlite3_step(statement);
    if (status == SQLITE_DONE) break;
    going = status == SQLITE_ROW ? on_row(Row(statement)) : last_error();
  }
  sqlite3_reset(statement);
  return going ? Result<void>() : std::unexpected(going.error());
}

Result<void> Database::transaction(const std::function<Result<void>()>& work) {
  TRY(query("BEGIN", {}, {}));
  changes_at_begin_ = sqlite3_total_changes64(connection_.get());
  Result<void> result = work();
  if (result) result = commit();
  // After some errors SQLite has rolled back by itself, and this fails harmlessly.
  if (!result) sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return result;
}

Result<void> Database::checkpoint() {
  if (path_ == in_memory) return {};
  // One that cannot finish would only use up what space is left.
  const auto needed =
      static_cast<std::uint64_t>(TRY(select_number("PRAGMA page_count"))) * sqlite_page_bytes;
  const std::uint64_t size = size_of(TRY(file_system_->status_of(path_)).value_or(FileStatus()));
  if (needed > size && needed - size > TRY(file_system_->space_at(parent_of(path_))).free_bytes)
    return fail_system("cannot use " + quote(path_), ENOSPC);
  return run_script("PRAGMA wal_checkpoint(TRUNCATE)");
}

Result<void> Database::shrink() {
  TRY(checkpoint());
  TRY(run_script("PRAGMA incremental_vacuum"));
  return checkpoint();
}

std::int64_t Database::last_row_id() const { return sqlite3_last_insert_rowid(connection_.get()); }

std::unexpected<Error> Database::fail_malformed() const {
  return fail_damaged("a record in it is malformed");
}

std::unexpected<Error> Database::fail_damaged(std::string_view how) const {
  Error error = make_error(ErrorCode::corrupt, "cannot use {}: {}", quote(path_), how);
  if (marks_damage_ && mark_as_stale(*file_system_, path_))
    error.message += "; it will be rebuilt when the repo is next opened";
  return std::unexpected(std::move(error));
}

std::unexpected<Error> Database::last_error() const {
  const int recent_errno = errno;
  const std::string action = "cannot use " + quote(path_);
  const int code = sqlite3_errcode(connection_.get());
  if (code == SQLITE_FULL) return fail_system(action, ENOSPC);
  const int detail = sqlite3_extended_errcode(connection_.get());
  if (detail == SQLITE_IOERR_DATA || detail == SQLITE_IOERR_CORRUPTFS)
    return fail_damaged("a page in it is damaged");
  if (code == SQLITE_IOERR || code == SQLITE_CANTOPEN) {
    const int recorded = sqlite3_system_errno(connection_.get());
    if (recorded != 0 || recent_errno != 0) {
      return fail_system(action, recorded != 0 ? recorded : recent_errno);
    }
  }
  const char* text = sqlite3_errmsg(connection_.get());
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) return fail_damaged(text);
  return fail(ErrorCode::io, "{}: {}", action, text);
}

}  // namespace dagferry::repo
