#include "repo/db/migrations.hpp"

#include "base/text.hpp"

namespace dagferry::repo {

Result<std::size_t> read_format(SqliteConnection& connection, Migrations migrations) {
  const Result<std::int64_t> found = connection.select_number("PRAGMA user_version");
  if (!found && connection.checksums().is_first_page_bad())
    return connection.fail_damaged("its first page is damaged");
  if (TRY(found) < 0) return connection.fail_malformed();
  if (*found <= std::ssize(migrations)) return static_cast<std::size_t>(*found);
  return fail(ErrorCode::unsupported,
              "{} has format {}, and this dagferry reads up to {}; use a newer dagferry",
              quote(connection.path()), *found, migrations.size());
}

std::string migration_script(Migrations migrations, std::size_t from, std::size_t to) {
  std::string script =
      "CREATE TABLE IF NOT EXISTS commits (id INTEGER PRIMARY KEY, count INTEGER NOT NULL);"
      "INSERT OR IGNORE INTO commits VALUES (1, 0);";
  for (const char* migration : std::span(migrations).subspan(from, to - from)) script += migration;
  return script + fmt::format("PRAGMA user_version = {};", to);
}

}  // namespace dagferry::repo
