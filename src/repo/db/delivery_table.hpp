#pragma once

#include "dagferry/node.hpp"
#include "repo/db/database.hpp"
#include "repo/storage_types.hpp"

namespace dagferry::repo {

// The pushes that have arrived whole, and whether the application has dealt with each. It is a
// table of the catalog. Safe to use from several threads. Changes are durable on return.
class DeliveryTable {
 public:
  explicit DeliveryTable(SharedDatabase& database) : database_(&database) {}

  // Does nothing if the share has been delivered, so a push that is taken up again counts once.
  Result<void> add(const Delivery& delivery, ShareId share);
  // The share's copy is gone, so its next arrival counts again.
  Result<void> forget_share(ShareId share);
  Result<std::optional<Delivery>> oldest_pending();
  Result<void> acknowledge(const TransferId& transfer);

 private:
  SharedDatabase* database_;
};

}  // namespace dagferry::repo
