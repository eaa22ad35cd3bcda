#pragma once

#include <mutex>

#include "repo/db/commit_counter.hpp"
#include "repo/db/migrations.hpp"

namespace dagferry::repo {

// Tells the user something. It may be empty.
using Notify = std::function<void(std::string_view)>;

// A SQLite file that is kept in the current format, and whose damage is noticed. For one thread at
// a time.
class Database {
 public:
  using Parameter = SqliteConnection::Parameter;
  using Parameters = std::initializer_list<Parameter>;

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

  // A second connection to a file, for queries that wait for no commit. Each query sees all that
  // was committed before it began. It must be destroyed first.
  [[nodiscard]] Result<Database> open_reader() const;
  // Changes when a query of a reader is the first to see a commit.
  [[nodiscard]] unsigned version_seen() const;

  // `sql` must be static: its statement is prepared once, and found again by its address.
  Result<void> execute(const char* sql, Parameters parameters = {});
  Result<void> execute_with(const char* sql, std::span<const Parameter> parameters);
  Result<void> query(const char* sql, Parameters parameters,
                     const std::function<void(const Row&)>& on_row);
  // The same, until `on_row` fails or returns false.
  Result<void> scan(const char* sql, Parameters parameters,
                    const std::function<Result<bool>(const Row&)>& on_row);
  // The same, for up to `count` rows of paths directly in a folder. `sql` must select the paths
  // from ?1 to before ?2, in their order.
  Result<void> query_folder(const char* sql, int path_column, const std::string& folder,
                            std::size_t count, const std::function<void(const Row&)>& on_row);
  // Rolls back if `work` fails or throws.
  Result<void> transaction(const std::function<Result<void>()>& work);
  [[nodiscard]] std::int64_t last_row_id() const;
  // Reads every page from the disk. Fails with `corrupt` on damage, and notifies of a flipped bit,
  // which it has corrected.
  Result<void> check(const Notify& notify);
  // Moves what the log holds into the file, and gives the log's space back to the disk.
  Result<void> checkpoint() { return connection_.checkpoint(); }
  // The same, after giving back the space of deleted rows.
  Result<void> shrink();
  // For a value that we cannot have written.
  [[nodiscard]] std::unexpected<Error> fail_malformed() const {
    return connection_.fail_malformed();
  }

 private:
  explicit Database(SqliteConnection connection) : connection_(std::move(connection)) {}

  static Result<Database> open_as_it_is(FileSystem& file_system, const std::string& path,
                                        Migrations migrations, const Notify& notify);

  CommitCounter commits_;
  SqliteConnection connection_;
  // Set once a file on the disk has been opened and brought up to date.
  bool is_in_use_ = false;
};

// A Database that several threads use.
class SharedDatabase {
 public:
  // Gives one thread the database for as long as it lives.
  class Lock {
   public:
    Lock(std::mutex& mutex, Database& database) : lock_(mutex), database_(&database) {}
    Database* operator->() const { return database_; }
    Database& operator*() const { return *database_; }

   private:
    std::unique_lock<std::mutex> lock_;
    Database* database_;
  };

  explicit SharedDatabase(Database database) : database_(std::move(database)) {}

  Lock lock() { return {mutex_, database_}; }
  Result<void> check(const Notify& notify) { return lock()->check(notify); }
  Result<void> checkpoint() { return lock()->checkpoint(); }
  Result<void> shrink() { return lock()->shrink(); }

 private:
  std::mutex mutex_;
  Database database_;
};

}  // namespace dagferry::repo
