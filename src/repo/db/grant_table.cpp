#include "repo/db/grant_table.hpp"

namespace dagferry::repo {
namespace {

constexpr std::int64_t never_expires = INT64_MAX;

}  // namespace

Result<std::vector<GrantRecord>> GrantTable::all() {
  std::vector<GrantRecord> grants;
  const auto database = database_->lock();
  TRY(database->query("SELECT * FROM grants ORDER BY label", {}, [&grants](const Row& row) {
    const auto time_at = [&row](int column) { return Time(Time::duration(row.integer(column))); };
    grants.push_back({row.text(0), Cid::from_bytes(row.bytes(1)).value_or(Cid()), row.text(2),
                      row.text(3), time_at(4),
                      row.integer(5) == never_expires ? std::nullopt : std::optional(time_at(5)),
                      row.integer(6) != 0, row.text(7)});
  }));
  return grants;
}

Result<void> GrantTable::add(const GrantRecord& grant) {
  const auto database = database_->lock();
  return database->execute(
      "INSERT INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
      {grant.label, grant.root.bytes(), grant.peer, grant.secret,
       grant.created.time_since_epoch().count(),
       grant.expires ? grant.expires->time_since_epoch().count() : never_expires,
       std::int64_t{grant.is_of_send ? 1 : 0}, grant.name});
}

Result<void> GrantTable::remove(std::string_view label) {
  const auto database = database_->lock();
  return database->execute("DELETE FROM grants WHERE label = ?", {label});
}

}  // namespace dagferry::repo
