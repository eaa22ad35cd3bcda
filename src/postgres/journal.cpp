#include "postgres/journal.hpp"

namespace dagferry::postgres {

storage::JournalRow journal_row_in(const Row& row) {
  return {row.text(0), row.text(1),
          row.integer(2) == 0 ? std::nullopt : std::optional(row.integer(2)),
          to_bytes(row.bytes(3))};
}

Result<void> Journal::write(const std::vector<JournalRow>& rows) {
  std::array<std::vector<std::string>, 4> texts;
  std::array<std::vector<std::int64_t>, 4> numbers;
  auto& [ids, channels, bodies, peers] = texts;
  auto& [ends, statuses, starts, deadlines] = numbers;
  for (const JournalRow& row : rows) {
    ids.push_back(row.id);
    channels.push_back(row.channel);
    bodies.emplace_back(as_text(row.body));
    peers.push_back(row.peer);
    ends.push_back(row.finished.value_or(0));
    statuses.push_back(row.status);
    starts.push_back(row.created);
    deadlines.push_back(row.deadline.value_or(INT64_MAX));
  }
  TRY(fleet_->pool().run(
      "INSERT INTO transfers SELECT *, $9 FROM unnest($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT "
      "(id) DO UPDATE SET "
      "(finished, body, peer, status, deadline) = (excluded.finished, excluded.body, "
      "excluded.peer, excluded.status, excluded.deadline)",
      {ids, channels, ends, bodies, peers, statuses, starts, deadlines, fleet_->node()}));
  return {};
}

Result<void> Journal::trim(std::int64_t finished_before, std::size_t keep) {
  TRY(fleet_->pool().run(
      "DELETE FROM transfers WHERE finished > 0 AND (finished < $1 OR id IN "
      "(SELECT id FROM transfers WHERE finished > 0 ORDER BY finished DESC OFFSET $2))",
      {finished_before, std::min<std::uint64_t>(keep, INT64_MAX)}));
  return {};
}

Result<void> Journal::remove(const std::vector<std::string>& ids) {
  TRY(fleet_->pool().run("DELETE FROM transfers WHERE id = ANY($1)", {ids}));
  return {};
}

Result<void> Journal::for_each_unfinished(const OnRow& on_row) {
  TRY(fleet_->pool().run(
      "SELECT * FROM transfers WHERE finished = 0 AND node = $1 ORDER BY position",
      {fleet_->node()}, [&on_row](const Row& row) { on_row(journal_row_in(row)); }));
  return {};
}

Result<std::vector<std::string>> Journal::select(const storage::JournalFilter& filter) {
  return fleet_->pool().select(
      "SELECT id FROM transfers WHERE id >= $1 AND id < $2 AND $3 IN ('', peer) AND ($4 = 0 OR ($4 "
      ">> status::int) & 1 = 1) AND "
      "CASE finished WHEN 0 THEN created ELSE finished END <= $5 ORDER BY position",
      {filter.id_prefix, filter.id_prefix + '\xff', filter.peer, filter.statuses,
       filter.until.value_or(INT64_MAX)},
      [](const Row& row) { return row.text(0); });
}

Result<std::set<std::string>> Journal::peers() {
  std::set<std::string> peers;
  TRY(fleet_->pool().run("SELECT DISTINCT peer FROM transfers", {},
                         [&peers](const Row& row) { peers.insert(row.text(0)); }));
  return peers;
}

Result<std::optional<storage::JournalRow>> Journal::select_one(const char* sql,
                                                               Parameters parameters) {
  std::optional<JournalRow> found;
  TRY(fleet_->pool().run(sql, parameters,
                         [&found](const Row& row) { found = journal_row_in(row); }));
  return found;
}

Result<std::optional<storage::JournalRow>> Journal::find(std::string_view id) {
  return select_one("SELECT * FROM transfers WHERE id = $1", {id});
}

Result<std::optional<storage::JournalRow>> Journal::latest_of(std::string_view channel) {
  return select_one("SELECT * FROM transfers WHERE channel = $1 AND node = $2 ORDER BY position",
                    {channel, fleet_->node()});
}

}  // namespace dagferry::postgres
