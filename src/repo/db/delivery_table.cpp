#include "repo/db/delivery_table.hpp"

namespace dagferry::repo {

Result<void> DeliveryTable::add(const Delivery& delivery, ShareId share) {
  return database_->lock()->execute(
      "INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?, ?, ?, 1)",
      {delivery.transfer, share, delivery.root.bytes(), delivery.sender, delivery.path.native()});
}

Result<void> DeliveryTable::forget_share(ShareId share) {
  return database_->lock()->execute("UPDATE deliveries SET share = NULL WHERE share = ?", {share});
}

Result<std::optional<Delivery>> DeliveryTable::oldest_pending() {
  std::optional<Delivery> oldest;
  TRY(database_->lock()->query(
      "SELECT transfer, root, sender, path FROM deliveries WHERE is_pending ORDER BY rowid LIMIT 1",
      {}, [&oldest](const Row& row) {
        oldest = {row.text(0), Cid::from_bytes(row.bytes(1)).value_or(Cid()), row.text(2),
                  row.text(3)};
      }));
  return oldest;
}

Result<void> DeliveryTable::acknowledge(const TransferId& transfer) {
  const auto database = database_->lock();
  return database->transaction([&]() -> Result<void> {
    TRY(database->execute("UPDATE deliveries SET is_pending = 0 WHERE transfer = ?", {transfer}));
    return database->execute(
        "DELETE FROM deliveries WHERE NOT is_pending AND "
        "NOT EXISTS (SELECT 1 FROM shares WHERE id = share)");
  });
}

}  // namespace dagferry::repo
