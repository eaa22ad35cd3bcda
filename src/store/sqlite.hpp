#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "store/file_system.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace dagferry::store {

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

// One SQLite connection, for one thread at a time. Strings are stored as blobs, since paths need
// not be UTF-8.
class Database {
 public:
  using Parameter = std::variant<std::int64_t, std::uint64_t, ByteView, std::string_view>;
  using Parameters = std::initializer_list<Parameter>;
  // Hears that the file is corrupt, and may add to the error.
  using DamageHandler = std::function<void(Error&)>;

  // Script N leads from format N to format N + 1, and a new file has format 0. A file of a newer
  // format is refused untouched.
  static Result<Database> open(FileSystem& file_system, const std::string& path,
                               std::initializer_list<const char*> migrations);
  // For scratch data, in a file that the caller may unlink at once.
  static Result<Database> open_scratch(FileSystem& file_system, const std::string& path,
                                       const char* schema);

  void on_damage(DamageHandler handler) { on_damage_ = std::move(handler); }

  // `sql` must be static: its statement is prepared once, and found again by its address.
  Result<void> execute(const char* sql, Parameters parameters = {});
  Result<void> execute_with(const char* sql, std::span<const Parameter> parameters);
  Result<void> query(const char* sql, Parameters parameters,
                     const std::function<void(const Row&)>& on_row);
  // The same, until `on_row` fails or returns false.
  Result<void> scan(const char* sql, Parameters parameters,
                    const std::function<Result<bool>(const Row&)>& on_row);
  // Rolls back if `work` fails.
  Result<void> transaction(const std::function<Result<void>()>& work);
  [[nodiscard]] std::int64_t last_row_id() const;
  // Gives the space of deleted rows back to the disk.
  Result<void> shrink();
  // For a value that we cannot have written.
  [[nodiscard]] std::unexpected<Error> fail_malformed() const;

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  static Result<Database> connect(FileSystem& file_system, const std::string& path);
  Result<void> run_script(const char* sql);
  Result<sqlite3_stmt*> prepare(const char* sql);
  Result<void> run(const char* sql, std::span<const Parameter> parameters,
                   const std::function<Result<bool>(const Row&)>& on_row);
  [[nodiscard]] std::unexpected<Error> last_error() const;
  [[nodiscard]] std::unexpected<Error> fail_damaged(std::string_view how) const;

  std::string path_;
  DamageHandler on_damage_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace dagferry::store
