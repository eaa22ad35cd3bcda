#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "repo/db/database_files.hpp"
#include "repo/db/page_checksums.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace dagferry::repo {

// A result row, valid during the call that it is passed to. NULL reads as zero or empty.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  [[nodiscard]] std::int64_t integer(int column) const;
  [[nodiscard]] std::uint64_t count(int column) const {
    return static_cast<std::uint64_t>(integer(column));
  }
  [[nodiscard]] ByteView bytes(int column) const;
  [[nodiscard]] std::string text(int column) const { return std::string(as_text(bytes(column))); }

 private:
  sqlite3_stmt* statement_;
};

// A SQLite connection and its prepared statements, for one thread at a time. Strings are stored as
// blobs, since paths need not be UTF-8.
class SqliteConnection {
 public:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  using Statement = std::unique_ptr<sqlite3_stmt, Close>;
  using Parameter = std::variant<std::int64_t, std::uint64_t, ByteView, std::string_view>;
  // Returns false to stop.
  using OnRow = std::function<Result<bool>(const Row&)>;
  enum class Checksums : std::uint8_t { on, off };

  static Result<SqliteConnection> open(FileSystem& file_system, const std::string& path,
                                       Checksums checksums);
  // Only with Checksums::on, and in WAL mode. The reader must be closed first.
  [[nodiscard]] Result<SqliteConnection> open_reader() const;

  SqliteConnection(SqliteConnection&&) noexcept = default;
  // Assignment would destroy the VFS before the connection that uses it.
  SqliteConnection& operator=(SqliteConnection&&) = delete;
  ~SqliteConnection() = default;

  // `sql` must be static: its statement is prepared once, and found again by its address.
  Result<void> run(const char* sql, std::span<const Parameter> parameters, const OnRow& on_row);
  // The same. Zero if there is no row.
  Result<std::int64_t> select_number(const char* sql);
  Result<void> run_script(const char* sql);
  // Null on failure.
  Statement compile(const char* sql);
  // Moves what the log holds into the file, and gives the log's space back to the disk.
  Result<void> checkpoint();

  // From now on, damage leaves a mark, so that the next opening repairs the file.
  void begin_marking_damage() { marks_damage_ = true; }
  [[nodiscard]] std::unexpected<Error> last_error() const;
  [[nodiscard]] std::unexpected<Error> fail_damaged(std::string_view how) const;
  // For a value that we cannot have written.
  [[nodiscard]] std::unexpected<Error> fail_malformed() const {
    return fail_damaged("a record in it is malformed");
  }

  [[nodiscard]] sqlite3* get() const { return connection_.get(); }
  [[nodiscard]] FileSystem& file_system() const { return *file_system_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  // Only with Checksums::on.
  [[nodiscard]] PageChecksums& checksums() const { return *checksums_; }

 private:
  SqliteConnection(FileSystem& file_system, std::string path)
      : file_system_(&file_system), path_(std::move(path)) {}

  Result<void> connect(const char* vfs);
  Result<sqlite3_stmt*> prepare(const char* sql);

  FileSystem* file_system_;
  std::string path_;
  bool marks_damage_ = false;
  std::unique_ptr<PageChecksums> checksums_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::map<const char*, Statement> statements_;
};

}  // namespace dagferry::repo
