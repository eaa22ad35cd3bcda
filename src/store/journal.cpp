#include "store/journal.hpp"

namespace dagferry::store {
namespace {

constexpr int journal_format = 1;

// `finished` is 0 while a transfer lives.
constexpr const char* journal_schema = R"(
  CREATE TABLE transfers (
    position INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, channel BLOB NOT NULL,
    finished INTEGER NOT NULL, body BLOB NOT NULL);
  CREATE INDEX transfers_by_channel ON transfers (channel);
  CREATE INDEX transfers_by_finish ON transfers (finished);
)";

JournalRow journal_row(const Row& row) {
  return {row.text(1), row.text(2),
          row.integer(3) != 0 ? std::optional(row.integer(3)) : std::nullopt,
          to_bytes(row.bytes(4))};
}

}  // namespace

Result<std::unique_ptr<Journal>> Journal::open(const std::string& path) {
  return std::make_unique<Journal>(TRY(Database::open(path, journal_format, journal_schema)));
}

Result<void> Journal::write(const std::vector<JournalRow>& rows) {
  const std::scoped_lock lock(mutex_);
  return database_.transaction([&]() -> Result<void> {
    for (const JournalRow& row : rows) {
      TRY(database_.execute(
          "INSERT INTO transfers (id, channel, finished, body) VALUES (?1, ?2, ?3, ?4) "
          "ON CONFLICT DO UPDATE SET finished = ?3, body = ?4",
          {row.id, row.channel, row.finished.value_or(0), ByteView(row.body)}));
    }
    return {};
  });
}

Result<void> Journal::trim(std::int64_t finished_before, std::size_t keep) {
  const std::scoped_lock lock(mutex_);
  TRY(database_.execute("DELETE FROM transfers WHERE finished > 0 AND finished < ?",
                        {finished_before}));
  return database_.execute(
      "DELETE FROM transfers WHERE position IN (SELECT position FROM transfers WHERE finished > 0 "
      "ORDER BY finished DESC LIMIT -1 OFFSET ?)",
      {std::min<std::uint64_t>(keep, INT64_MAX)});
}

Result<void> Journal::remove(const std::vector<std::string>& ids) {
  if (ids.empty()) return {};
  const std::scoped_lock lock(mutex_);
  TRY(database_.transaction([&]() -> Result<void> {
    for (const std::string& id : ids) {
      TRY(database_.execute("DELETE FROM transfers WHERE id = ?", {id}));
    }
    return {};
  }));
  TRY(database_.execute("VACUUM"));
  return database_.query("PRAGMA wal_checkpoint(TRUNCATE)", {}, [](const Row&) {});
}

Result<void> Journal::for_each_unfinished(const OnRow& on_row) {
  const std::scoped_lock lock(mutex_);
  return database_.query("SELECT * FROM transfers WHERE finished = 0 ORDER BY position", {},
                         [&](const Row& row) { on_row(journal_row(row)); });
}

Result<std::vector<JournalRow>> Journal::next_page(std::string_view id_prefix,
                                                   std::int64_t& position) {
  std::vector<JournalRow> rows;
  const auto add = [&](const Row& row) {
    position = row.integer(0);
    rows.push_back(journal_row(row));
  };
  const std::scoped_lock lock(mutex_);
  if (id_prefix.empty()) {
    TRY(database_.query("SELECT * FROM transfers WHERE position > ? ORDER BY position LIMIT 512",
                        {position}, add));
  } else {
    TRY(
        database_.query("SELECT * FROM transfers WHERE id >= ? AND id < ? AND +position > ? ORDER "
                        "BY +position LIMIT 512",
                        {id_prefix, std::string(id_prefix) + '\xff', position}, add));
  }
  return rows;
}

Result<std::optional<JournalRow>> Journal::latest_of(std::string_view channel) {
  std::optional<JournalRow> found;
  const std::scoped_lock lock(mutex_);
  TRY(database_.query("SELECT * FROM transfers WHERE channel = ? ORDER BY position DESC LIMIT 1",
                      {channel}, [&](const Row& row) { found = journal_row(row); }));
  return found;
}

}  // namespace dagferry::store
