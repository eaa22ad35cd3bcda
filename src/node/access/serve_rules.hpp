#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/os/file_system.hpp"
#include "node/access/access_rules.hpp"

namespace dagferry::detail {

// How the node treats the peers that come to it.
struct ServeRules {
  AccessRules access;
  // Peer IDs are in base58.
  std::set<std::string> pushers;
  bool anyone_may_push = false;
  std::optional<std::uint64_t> push_quota;
  // Absolute, or empty.
  std::string inbox;
  bool inbox_per_sender = false;
  bool record_deliveries = false;
  MonitorOptions monitor;
  std::optional<Limits> limits;

  // Checks the options, and makes the inbox.
  static Result<ServeRules> of(const ServeOptions& options, FileSystem& file_system);

  // For our own voucher. Fails with `rejected`, in words for the peer.
  [[nodiscard]] Result<void> check_pusher(const std::string& peer) const;

  bool operator==(const ServeRules&) const = default;
};

// Cuts times that could overflow.
Limits with_bounded_times(Limits limits);

}  // namespace dagferry::detail
