#pragma once

#include "repo/db/connection.hpp"

namespace dagferry::repo {

// A database whose log was deleted or cut short looks sound to SQLite. So the number of its commits
// is kept both in a table and in a file beside it. The file is written after each commit and never
// synced, so it can be behind the table but not ahead of it.
class CommitCounter {
 public:
  // Starts the counting. Fails with `corrupt` if the database has lost commits.
  Result<void> open(SqliteConnection& connection);
  // Commits the current transaction, and counts it if it `has_changes`.
  Result<void> commit(SqliteConnection& connection, bool has_changes);

 private:
  File file_;
  bool has_synced_folder_ = false;
};

}  // namespace dagferry::repo
