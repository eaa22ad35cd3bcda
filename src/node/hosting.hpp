#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/result.hpp"
#include "dagferry/node.hpp"

namespace dagferry::detail {

// How the node treats the peers that come to it.
struct Hosting {
  // Peer IDs are in base58.
  std::optional<std::set<std::string>> allowed;
  // Hashes, so that the time which a look-up takes says nothing of a token.
  std::set<std::string> token_hashes;
  std::set<std::string> pushers;
  bool anyone_may_push = false;
  std::optional<std::uint64_t> push_quota;
  // Absolute, or empty.
  std::string inbox;
  MonitorOptions monitor;
  std::optional<Limits> limits;

  // Checks the options, and touches no file.
  static Result<Hosting> of(const ServeOptions& options);

  // All four fail with `rejected`, in words for the peer. `token` is empty if there is none.
  [[nodiscard]] Result<void> check_request(const std::string& peer, const std::string& token) const;
  // Of the gateway, where nobody has an ID.
  [[nodiscard]] Result<void> check_client(const std::string& token) const;
  [[nodiscard]] Result<void> check_channel(const TransferInfo& transfer) const;
  // For our own voucher.
  [[nodiscard]] Result<void> check_pusher(const std::string& peer) const;

  bool operator==(const Hosting&) const = default;
};

// Fails with `invalid_argument` unless it can be sent. Never repeats the token.
Result<void> check_token(std::string_view token);
// Cuts times that could overflow.
Limits with_bounded_times(Limits limits);

}  // namespace dagferry::detail
