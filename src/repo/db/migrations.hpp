#pragma once

#include "repo/db/connection.hpp"

namespace dagferry::repo {

// Script N leads from format N to format N + 1, and a new file has format 0.
using Migrations = std::initializer_list<const char*>;

// Fails with `unsupported` if the file has a newer format than the scripts lead to.
Result<std::size_t> read_format(SqliteConnection& connection, Migrations migrations);
// Also makes the table that CommitCounter uses.
std::string migration_script(Migrations migrations, std::size_t from, std::size_t to);

}  // namespace dagferry::repo
