#include "store/sqlite.hpp"

#include <sqlite3.h>

#include <cerrno>
#include <ranges>

#include "base/text.hpp"

namespace dagferry::store {
namespace {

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

Result<Database> Database::connect(FileSystem& file_system, const std::string& path) {
  Database database;
  database.path_ = path;
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(
      path.c_str(), &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
      file_system.sqlite_vfs());
  database.connection_.reset(connection);
  if (status != SQLITE_OK) return database.last_error();
  // The repo has one owner, so SQLite's own locking would only cost system calls. An owner that is
  // exiting may hold its files for a moment longer than the repo's lock.
  TRY(database.run_script("PRAGMA busy_timeout = 5000; PRAGMA locking_mode = EXCLUSIVE;"));
  return database;
}

Result<Database> Database::open(FileSystem& file_system, const std::string& path,
                                std::initializer_list<const char*> migrations) {
  const std::int64_t format_version = std::ssize(migrations);
  Database database = TRY(connect(file_system, path));
  std::int64_t found = 0;
  TRY(database.query("PRAGMA user_version", {}, [&](const Row& row) { found = row.integer(0); }));
  if (found > format_version) {
    return fail(ErrorCode::unsupported,
                "{} has format {}, and this dagferry reads up to {}; use a newer dagferry",
                quote(path), found, format_version);
  }
  // Until it has its log, a new file is one page with nothing to lose, and needs no journal.
  if (found == 0)
    TRY(database.run_script("PRAGMA journal_mode = MEMORY; PRAGMA auto_vacuum = INCREMENTAL;"));
  TRY(database.run_script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -4096;"
      "PRAGMA wal_autocheckpoint = 8000; PRAGMA temp_store = MEMORY;"));
  if (found == format_version) return database;
  if (found < 0) return database.fail_malformed();
  std::string script = "BEGIN;";
  for (const char* migration : migrations | std::views::drop(found)) script += migration;
  script += fmt::format("PRAGMA user_version = {}; COMMIT;", format_version);
  TRY(database.run_script(script.c_str()));
  return database;
}

Result<Database> Database::open_scratch(FileSystem& file_system, const std::string& path,
                                        const char* schema) {
  Database database = TRY(connect(file_system, path));
  TRY(database.run_script(
      "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -8192;"));
  TRY(database.run_script(schema));
  return database;
}

Result<void> Database::run_script(const char* sql) {
  if (sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr) == SQLITE_OK) return {};
  return last_error();
}

Result<sqlite3_stmt*> Database::prepare(const char* sql) {
  auto& cached = statements_[sql];
  if (cached) return cached.get();
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                         nullptr) != SQLITE_OK) {
    return last_error();
  }
  cached.reset(statement);
  return statement;
}

Result<void> Database::execute(const char* sql, Parameters parameters) {
  return execute_with(sql, parameters);
}

Result<void> Database::execute_with(const char* sql, std::span<const Parameter> parameters) {
  return run(sql, parameters, [](const Row&) { return true; });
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
  TRY(execute("BEGIN"));
  Result<void> result = work();
  if (result) result = execute("COMMIT");
  // After some errors SQLite has rolled back by itself, and this fails harmlessly.
  if (!result) sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return result;
}

Result<void> Database::shrink() {
  return run_script("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);");
}

std::int64_t Database::last_row_id() const { return sqlite3_last_insert_rowid(connection_.get()); }

std::unexpected<Error> Database::fail_malformed() const {
  return fail_damaged("a record in it is malformed");
}

std::unexpected<Error> Database::fail_damaged(std::string_view how) const {
  Error error = make_error(ErrorCode::corrupt, "cannot use {}: {}", quote(path_), how);
  if (on_damage_) on_damage_(error);
  return std::unexpected(std::move(error));
}

std::unexpected<Error> Database::last_error() const {
  const int recent_errno = errno;
  const std::string action = "cannot use " + quote(path_);
  const int code = sqlite3_errcode(connection_.get());
  if (code == SQLITE_FULL) return fail_system(action, ENOSPC);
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

}  // namespace dagferry::store
