#pragma once

#include "base/os/file_system.hpp"

struct sqlite3_vfs;

namespace dagferry::test {

// Lets SQLite reach its files through a FileSystem, for as long as this lives. It syncs folders and
// overlooks errors where SQLite's own VFS for Unix does. It has no shared memory, because the
// repo's own VFS keeps the index of a write-ahead log.
class SqliteVfs {
 public:
  explicit SqliteVfs(FileSystem& files);
  SqliteVfs(const SqliteVfs&) = delete;
  SqliteVfs& operator=(const SqliteVfs&) = delete;
  ~SqliteVfs();

  [[nodiscard]] const char* name() const { return name_.c_str(); }

 private:
  std::string name_;
  std::unique_ptr<sqlite3_vfs> vfs_;
};

}  // namespace dagferry::test
