#include "repo/db/sqlite_journal.hpp"

#include <algorithm>

namespace dagferry::repo {
namespace {

// `finished` is 0 while a transfer lives. A listing reads only its index, and no body.
constexpr const char* journal_format_1 = R"(
  CREATE TABLE transfers (
    position INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, channel BLOB NOT NULL,
    finished INTEGER NOT NULL, body BLOB NOT NULL, peer BLOB NOT NULL, status INTEGER NOT NULL,
    created INTEGER NOT NULL);
  CREATE INDEX listing ON transfers (position, id, peer, status, created, finished);
  CREATE INDEX transfers_by_channel ON transfers (channel);
  CREATE INDEX transfers_by_finish ON transfers (finished);
)";

// A row in `migration` says that the bodies have yet to be migrated.
constexpr const char* journal_format_2 = R"(
  CREATE TABLE migration AS SELECT user_version FROM pragma_user_version WHERE user_version = 1;
)";

storage::JournalRow journal_row(const Row& row) {
  return {row.text(1), row.text(2),
          row.integer(3) != 0 ? std::optional(row.integer(3)) : std::nullopt,
          to_bytes(row.bytes(4))};
}

}  // namespace

Result<std::unique_ptr<SqliteJournal>> SqliteJournal::open(FileSystem& file_system,
                                                           const std::string& path,
                                                           const Notify& notify) {
  Database database = TRY(
      Database::open_or_salvage(file_system, path, {journal_format_1, journal_format_2}, notify));
  // A transfer's token must go from the file when it goes from its row.
  TRY(database.query("PRAGMA secure_delete = ON", {}, [](const Row&) {}));
  return std::make_unique<SqliteJournal>(std::move(database));
}

Result<void> SqliteJournal::migrate_bodies(
    const std::function<Bytes(const storage::JournalRow&)>& migrate) {
  const auto database = database_.lock();
  bool is_due = false;
  TRY(database->query("SELECT * FROM migration", {}, [&is_due](const Row&) { is_due = true; }));
  if (!is_due) return {};
  TRY(database->transaction([&]() -> Result<void> {
    return database->scan("SELECT * FROM transfers", {}, [&](const Row& row) -> Result<bool> {
      const Bytes body = migrate(journal_row(row));
      TRY(database->execute("UPDATE transfers SET body = ? WHERE position = ?",
                            {ByteView(body), row.integer(0)}));
      return true;
    });
  }));
  // The old bodies are still in the log, and may be in the unused parts of pages.
  TRY(database->query("VACUUM", {}, {}));
  TRY(database->shrink());
  return database->execute("DELETE FROM migration");
}

Result<void> SqliteJournal::write(const std::vector<storage::JournalRow>& rows) {
  const auto database = database_.lock();
  Result<void> written = database->transaction([&]() -> Result<void> {
    for (const storage::JournalRow& row : rows) {
      TRY(database->execute(
          "INSERT INTO transfers VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7) "
          "ON CONFLICT DO UPDATE SET finished = ?3, body = ?4, peer = ?5, status = ?6",
          {row.id, row.channel, row.finished.value_or(0), ByteView(row.body), row.peer, row.status,
           row.created}));
    }
    return {};
  });
  // The log still holds the earlier bodies. If this fails, the next opening or closing empties it.
  if (written && std::ranges::any_of(rows, &storage::JournalRow::drops_secret))
    std::ignore = database->checkpoint();
  if (written || written.error().code != ErrorCode::disk_full || reserve_ == nullptr)
    return written;
  const auto has_ended = [](const storage::JournalRow& row) { return row.finished.has_value(); };
  if (std::ranges::any_of(rows, has_ended)) TRY(write_endings(*database, rows));
  return std::ranges::all_of(rows, has_ended) ? Result<void>() : written;
}

// It adds no row, so that peers cannot use the reserve up.
Result<void> SqliteJournal::write_endings(Database& database,
                                          const std::vector<storage::JournalRow>& rows) {
  const Reserve::Loan loan = reserve_->borrow();
  TRY(database.transaction([&]() -> Result<void> {
    for (const storage::JournalRow& row : rows) {
      if (!row.finished) continue;
      TRY(database.execute("UPDATE transfers SET finished = ?, body = ?, status = ? WHERE id = ?",
                           {*row.finished, ByteView(row.body), row.status, row.id}));
    }
    return {};
  }));
  // Emptying the log gives the reserve its space back.
  std::ignore = database.checkpoint();
  return {};
}

Result<void> SqliteJournal::trim(std::int64_t finished_before, std::size_t keep) {
  const auto database = database_.lock();
  TRY(database->execute("DELETE FROM transfers WHERE finished > 0 AND finished < ?",
                        {finished_before}));
  return database->execute(
      "DELETE FROM transfers WHERE position IN (SELECT position FROM transfers WHERE finished > 0 "
      "ORDER BY finished DESC LIMIT -1 OFFSET ?)",
      {std::min<std::uint64_t>(keep, INT64_MAX)});
}

Result<void> SqliteJournal::remove(const std::vector<std::string>& ids) {
  if (ids.empty()) return {};
  const auto database = database_.lock();
  TRY(database->transaction([&]() -> Result<void> {
    for (const std::string& id : ids) {
      TRY(database->execute("DELETE FROM transfers WHERE id = ?", {id}));
    }
    return {};
  }));
  return database->shrink();
}

Result<void> SqliteJournal::for_each_unfinished(const OnRow& on_row) {
  const auto database = database_.lock();
  return database->query("SELECT * FROM transfers WHERE finished = 0 ORDER BY position", {},
                         [&](const Row& row) { on_row(journal_row(row)); });
}

Result<std::vector<std::string>> SqliteJournal::select(const storage::JournalFilter& filter) {
  // Static, because the database knows a statement by its address. An ID has an index of its own.
  static const std::array<std::string, 2> queries = [] {
    const std::string rest =
        " WHERE id >= ?1 AND id < ?2 AND (length(?3) = 0 OR peer = ?3) AND (?4 = 0 OR (?4 >> "
        "status) & 1) AND iif(finished > 0, finished, created) <= ?5 ORDER BY position";
    return std::array{"SELECT id FROM transfers INDEXED BY listing" + rest,
                      "SELECT id FROM transfers" + rest};
  }();
  std::vector<std::string> ids;
  const auto database = database_.lock();
  TRY(database->query(queries.at(filter.id_prefix.empty() ? 0 : 1).c_str(),
                      {filter.id_prefix, filter.id_prefix + '\xff', filter.peer, filter.statuses,
                       filter.until.value_or(INT64_MAX)},
                      [&ids](const Row& row) { ids.push_back(row.text(0)); }));
  return ids;
}

Result<std::set<std::string>> SqliteJournal::peers() {
  std::set<std::string> peers;
  const auto database = database_.lock();
  TRY(database->query("SELECT peer FROM transfers INDEXED BY listing", {},
                      [&peers](const Row& row) { peers.insert(row.text(0)); }));
  return peers;
}

Result<std::optional<storage::JournalRow>> SqliteJournal::find(std::string_view id) {
  std::optional<storage::JournalRow> found;
  const auto database = database_.lock();
  TRY(database->query("SELECT * FROM transfers WHERE id = ?", {id},
                      [&](const Row& row) { found = journal_row(row); }));
  return found;
}

Result<std::optional<storage::JournalRow>> SqliteJournal::latest_of(std::string_view channel) {
  std::optional<storage::JournalRow> found;
  const auto database = database_.lock();
  TRY(database->query("SELECT * FROM transfers WHERE channel = ? ORDER BY position DESC LIMIT 1",
                      {channel}, [&](const Row& row) { found = journal_row(row); }));
  return found;
}

}  // namespace dagferry::repo
