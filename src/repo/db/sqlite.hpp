#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "base/os/file_system.hpp"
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

// Tells the user something. It may be empty.
using Notify = std::function<void(std::string_view)>;

// One SQLite connection, for one thread at a time. Strings are stored as blobs, since paths need
// not be UTF-8.
class Database {
 public:
  using Parameter = std::variant<std::int64_t, std::uint64_t, ByteView, std::string_view>;
  using Parameters = std::initializer_list<Parameter>;
  // Script N leads from format N to format N + 1, and a new file has format 0.
  using Migrations = std::initializer_list<const char*>;

  // A file of a newer format is refused untouched. Fails with `corrupt` if the file is damaged, has
  // lost commits, or is marked as stale.
  static Result<Database> open(FileSystem& file_system, const std::string& path,
                               Migrations migrations, const Notify& notify = {});
  // The same, but a damaged file is first replaced by a copy of all the rows that can be read. If
  // any may be missing, the old file stays at damaged_path_of().
  static Result<Database> open_or_salvage(FileSystem& file_system, const std::string& path,
                                          Migrations migrations, const Notify& notify);
  // For scratch data, in a file that the caller may unlink at once.
  static Result<Database> open_scratch(FileSystem& file_system, const std::string& path,
                                       const char* schema);
  static Result<void> remove(FileSystem& file_system, const std::string& path);

  // The mark is there from when damage is seen until it has been repaired.
  static Result<void> mark_as_stale(FileSystem& file_system, const std::string& path);
  static std::string stale_path_of(const std::string& path);
  static std::string damaged_path_of(const std::string& path) { return path + ".damaged"; }

  Database(Database&&) noexcept = default;
  // It would destroy the VFS before the connection.
  Database& operator=(Database&&) = delete;
  ~Database() = default;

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
  // Reads every page from the disk. Fails with `corrupt` on damage, and notifies of a flipped bit,
  // which it has corrected.
  Result<void> check(const Notify& notify);
  // Moves what the log holds into the file, and gives the log's space back to the disk.
  Result<void> checkpoint();
  // The same, after giving back the space of deleted rows.
  Result<void> shrink();
  // For a value that we cannot have written.
  [[nodiscard]] std::unexpected<Error> fail_malformed() const;

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  using Statement = std::unique_ptr<sqlite3_stmt, Close>;

  Database(FileSystem& file_system, std::string path)
      : file_system_(&file_system), path_(std::move(path)) {}

  static Result<Database> connect_checked(FileSystem& file_system, const std::string& path);
  Result<void> connect(const char* vfs);
  static Result<Database> open_as_it_is(FileSystem& file_system, const std::string& path,
                                        Migrations migrations, const Notify& notify);
  Result<std::size_t> read_format(Migrations migrations);
  static std::string migration_script(Migrations migrations, std::size_t from, std::size_t to);

  static std::string commits_path_of(const std::string& path) { return path + "-commits"; }
  Result<void> check_commits();
  Result<void> commit();

  static Result<void> rewrite(FileSystem& file_system, const std::string& path,
                              Migrations migrations);
  static Result<void> finish_rewrite(FileSystem& file_system, const std::string& path);
  // Both return whether they got everything.
  static Result<bool> write_copy(FileSystem& file_system, const std::string& path,
                                 const std::string& copy, Migrations migrations);
  Result<bool> copy_rows(const std::string& table, Database& target, bool backward);

  Result<void> run_script(const char* sql);
  Result<std::int64_t> select_number(const char* sql);
  // Null on failure.
  Statement compile(const char* sql);
  Result<sqlite3_stmt*> prepare(const char* sql);
  Result<void> run(const char* sql, std::span<const Parameter> parameters,
                   const std::function<Result<bool>(const Row&)>& on_row);
  [[nodiscard]] std::unexpected<Error> last_error() const;
  [[nodiscard]] std::unexpected<Error> fail_damaged(std::string_view how) const;

  FileSystem* file_system_;
  std::string path_;
  // Set once the database is in use. Damage from then on is left for the next opening.
  bool marks_damage_ = false;
  bool has_synced_folder_ = false;
  File commits_file_;
  std::int64_t changes_at_begin_ = 0;
  std::unique_ptr<PageChecksums> checksums_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::map<const char*, Statement> statements_;
};

}  // namespace dagferry::repo
