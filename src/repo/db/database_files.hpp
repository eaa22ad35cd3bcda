// The files that lie beside a database.
#pragma once

#include "base/os/file_system.hpp"

namespace dagferry::repo {

inline constexpr std::string_view in_memory_path = ":memory:";

inline std::string log_path_of(const std::string& path) { return path + "-wal"; }
inline std::string commits_path_of(const std::string& path) { return path + "-commits"; }
// Where a rewrite makes its copy.
inline std::string copy_path_of(const std::string& path) { return path + ".new"; }
// Where a damaged database is kept, if its repair may have lost rows.
inline std::string damaged_path_of(const std::string& path) { return path + ".damaged"; }
// A mark that exists from when damage is seen until it has been repaired.
std::string stale_path_of(const std::string& path);

Result<void> mark_as_stale(FileSystem& file_system, const std::string& path);
Result<void> remove_database(FileSystem& file_system, const std::string& path);

}  // namespace dagferry::repo
