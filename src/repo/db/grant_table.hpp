#pragma once

#include "dagferry/channel.hpp"
#include "repo/db/database.hpp"

namespace dagferry::repo {

// Lets one peer, or whoever knows a secret, read the blocks under one root or of one name.
struct GrantRecord {
  std::string label;
  Cid root;
  // One of the two is empty.
  std::string peer;
  std::string secret;
  Time created;
  std::optional<Time> expires;
  // It holds only while the `send` that made it runs.
  bool is_of_send = false;
  // In place of the root.
  std::string name;

  [[nodiscard]] bool has_expired(Time now) const { return expires && *expires <= now; }
};

// The grants, which are a table of the catalog. Safe to use from several threads. Changes are
// durable on return.
class GrantTable {
 public:
  explicit GrantTable(SharedDatabase& database) : database_(&database) {}

  // In the order of their labels.
  Result<std::vector<GrantRecord>> all();
  Result<void> add(const GrantRecord& grant);
  Result<void> remove(std::string_view label);

 private:
  SharedDatabase* database_;
};

}  // namespace dagferry::repo
