// Rates are in bytes a second, and zero is no limit.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "net/protocol.hpp"

namespace dagferry::net {

// The stricter of two rates.
std::uint64_t lower_rate(std::uint64_t a, std::uint64_t b);

// Spreads bytes over time. Booking never fails: it says how long the caller has to wait.
class TokenBucket {
 public:
  // How much to book at a time for a smooth flow: about 20 ms' worth.
  static std::size_t quantum(std::uint64_t rate);

  // Returns when these bytes, and all earlier ones, are paid for.
  Instant book(std::uint64_t bytes, std::uint64_t rate, Instant now);
  void refund(std::uint64_t bytes, std::uint64_t rate);
  [[nodiscard]] Instant paid_at() const { return paid_at_; }

 private:
  Instant paid_at_ = Instant::min();
};

// Holds one direction of a node's traffic to its rates: in all, for each client, and on single
// connections. Everyone books one quantum at a time, so those that wait share the rate equally.
class RateLimiter {
 public:
  struct Booking {
    std::size_t bytes;
    Instant at;
  };

  void set_rates(std::uint64_t total, std::uint64_t per_client, Instant now);

  // How many of the bytes may go next, and when, for a caller that has its own timer. `client` is
  // an address, or the text of a peer ID, which shares its rate with that peer's connections.
  Booking book(const std::string& client, std::size_t wanted, Instant now);
  // For booked bytes that will not go, so that clients who come and go cannot use up the rate.
  void refund(const std::string& client, std::size_t bytes);

  // The most that one client may get.
  [[nodiscard]] std::uint64_t client_rate() const { return lower_rate(total_rate_, client_rate_); }

  // The rest is for connections, whose timers the limiter keeps.

  void add(ConnectionId connection, const PeerId& peer);
  void remove(ConnectionId connection);
  // A rate for this connection alone. Zero removes it.
  void set_cap(ConnectionId connection, std::uint64_t rate, Instant now);

  // How many of the bytes may go now. If it is not all, poll_ready() says when to ask again.
  std::size_t take(ConnectionId connection, std::size_t wanted, Instant now);
  // Adds bytes that bypassed take() to the connection's debt. Each later quantum also repays one
  // quantum of debt, so that the flow is halved and never stops.
  void charge(ConnectionId connection, std::size_t bytes);
  std::optional<ConnectionId> poll_ready(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return waiting_.empty() ? never : waiting_.begin()->first;
  }

  // The lowest rate that applies.
  [[nodiscard]] std::uint64_t rate_of(ConnectionId connection) const;
  [[nodiscard]] bool is_waiting(ConnectionId connection) const;
  [[nodiscard]] std::uint64_t debt_of(ConnectionId connection) const;

 private:
  struct Flow {
    std::string client;
    std::uint64_t cap = 0;
    TokenBucket cap_bucket;
    // Bytes that may be taken from `ready_at` on.
    std::size_t booked = 0;
    Instant ready_at = Instant::min();
    std::uint64_t debt = 0;
  };

  Instant book_shared(const std::string& client, std::size_t bytes, Instant now);
  void drop_bookings(ConnectionId connection, Flow& flow, Instant now);
  [[nodiscard]] std::uint64_t rate_of(const Flow& flow) const;

  std::uint64_t total_rate_ = 0;
  std::uint64_t client_rate_ = 0;
  TokenBucket total_;
  std::map<std::string, TokenBucket> clients_;
  // When idle clients are next forgotten.
  Instant sweep_at_;
  std::map<ConnectionId, Flow> flows_;
  std::set<std::pair<Instant, ConnectionId>> waiting_;
};

}  // namespace dagferry::net
