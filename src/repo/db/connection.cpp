#include "repo/db/connection.hpp"

#include <sqlite3.h>

#include <cerrno>

#include "base/text.hpp"

namespace dagferry::repo {
namespace {

constexpr std::uint64_t sqlite_page_bytes = 4096;

struct ResetStatement {
  void operator()(sqlite3_stmt* statement) const { sqlite3_reset(statement); }
};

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

void SqliteConnection::Close::operator()(sqlite3* connection) const {
  sqlite3_close_v2(connection);
}
void SqliteConnection::Close::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

Result<void> SqliteConnection::connect(const char* vfs) {
  sqlite3* connection = nullptr;
  errno = 0;
  const int status =
      sqlite3_open_v2(path_.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, vfs);
  connection_.reset(connection);
  if (status != SQLITE_OK) return last_error();
  // An owner that is exiting may hold its files for a moment longer than the repo's lock.
  return run_script("PRAGMA busy_timeout = 5000;");
}

Result<SqliteConnection> SqliteConnection::open(FileSystem& file_system, const std::string& path,
                                                Checksums checksums) {
  SqliteConnection opened(file_system, path);
  if (checksums == Checksums::off) {
    TRY(opened.connect(file_system.sqlite_vfs()));
    TRY(opened.run_script("PRAGMA locking_mode = EXCLUSIVE;"));
    return opened;
  }
  opened.checksums_ = std::make_unique<PageChecksums>(file_system.sqlite_vfs());
  TRY(opened.connect(opened.checksums_->vfs_name()));
  int reserved = PageChecksums::reserved_bytes;
  sqlite3_file_control(opened.get(), nullptr, SQLITE_FCNTL_RESERVE_BYTES, &reserved);
  return opened;
}

Result<SqliteConnection> SqliteConnection::open_reader() const {
  SqliteConnection reader(*file_system_, path_);
  reader.marks_damage_ = marks_damage_;
  reader.checksums_ = std::make_unique<PageChecksums>(file_system_->sqlite_vfs(), checksums_.get());
  TRY(reader.connect(reader.checksums_->vfs_name()));
  // The read opens the log now, while there are descriptors for it.
  TRY(reader.run_script(
      "PRAGMA query_only = ON; PRAGMA cache_size = -4096; PRAGMA temp_store = MEMORY; "
      "SELECT count(*) FROM sqlite_schema;"));
  return reader;
}

Result<std::int64_t> SqliteConnection::select_number(const char* sql) {
  std::int64_t number = 0;
  TRY(run(sql, {}, [&number](const Row& row) {
    number = row.integer(0);
    return true;
  }));
  return number;
}

SqliteConnection::Statement SqliteConnection::compile(const char* sql) {
  sqlite3_stmt* statement = nullptr;
  sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr);
  return Statement(statement);
}

Result<void> SqliteConnection::run_script(const char* sql) {
  if (sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr) == SQLITE_OK) return {};
  return last_error();
}

Result<sqlite3_stmt*> SqliteConnection::prepare(const char* sql) {
  auto& cached = statements_[sql];
  if (!cached) cached = compile(sql);
  if (!cached) return last_error();
  return cached.get();
}

Result<void> SqliteConnection::run(const char* sql, std::span<const Parameter> parameters,
                                   const OnRow& on_row) {
  sqlite3_stmt* statement = TRY(prepare(sql));
  // Also if `on_row` throws: a statement that is under way holds a lock, and cannot be bound again.
  const std::unique_ptr<sqlite3_stmt, ResetStatement> reset(statement);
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
  return going ? Result<void>() : std::unexpected(going.error());
}

Result<void> SqliteConnection::checkpoint() {
  if (path_ == in_memory_path) return {};
  // A checkpoint that cannot finish would only use up what space is left.
  const auto needed =
      static_cast<std::uint64_t>(TRY(select_number("PRAGMA page_count"))) * sqlite_page_bytes;
  const std::uint64_t size = size_of(TRY(file_system_->status_of(path_)).value_or(FileStatus()));
  if (needed > size && needed - size > TRY(file_system_->space_at(parent_of(path_))).free_bytes)
    return fail_system("cannot use " + quote(path_), ENOSPC);
  return run_script("PRAGMA wal_checkpoint(TRUNCATE)");
}

std::unexpected<Error> SqliteConnection::fail_damaged(std::string_view how) const {
  Error error = make_error(ErrorCode::corrupt, "cannot use {}: {}", quote(path_), how);
  if (marks_damage_ && mark_as_stale(*file_system_, path_))
    error.message += "; it will be rebuilt when the repo is next opened";
  return std::unexpected(std::move(error));
}

std::unexpected<Error> SqliteConnection::last_error() const {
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
