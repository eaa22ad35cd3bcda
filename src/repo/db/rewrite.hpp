// Copies a database into a new file, as far as it can be read.
#pragma once

#include "repo/db/migrations.hpp"

namespace dagferry::repo {

// Replaces the file by its copy. If rows may be missing, the old file stays at damaged_path_of().
Result<void> rewrite_database(FileSystem& file_system, const std::string& path,
                              Migrations migrations);
// Completes a rewrite that a crash has stopped between its two renames.
Result<void> finish_rewrite(FileSystem& file_system, const std::string& path);

}  // namespace dagferry::repo
