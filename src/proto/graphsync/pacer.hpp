#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "net/protocol.hpp"

namespace dagferry::graphsync {

// The time up to which a rate is spent.
struct Schedule {
  Instant spent_until = Instant::min();

  // Returns when the bytes are paid for.
  Instant book(std::uint64_t bytes, std::uint64_t rate, Instant now);
};

// What is booked at a time.
std::size_t helping_at(std::uint64_t rate);

// Holds one direction of traffic to its rates: in all, for each peer, and on single connections.
// A connection books one small helping at a time, so those that wait take turns.
class Pacer {
 public:
  // In bytes a second. Zero is no limit.
  void set_rates(std::uint64_t total, std::uint64_t per_peer, Instant now);
  // The lowest of a connection's caps holds. Zero removes this owner's.
  void set_cap(net::ConnectionId connection, const std::string& owner, std::uint64_t rate,
               Instant now);

  void add(net::ConnectionId connection, const net::PeerId& peer);
  void remove(net::ConnectionId connection);

  // How many of the bytes may go now. If it is not all, poll_ready() says when to ask again.
  std::size_t take(net::ConnectionId connection, std::size_t wanted, Instant now);
  // For bytes that went without leave. Later helpings pay for them bit by bit, so that the flow
  // slows and never stops.
  void charge(net::ConnectionId connection, std::size_t bytes);
  // For a client that is not a peer, and counts as one: how many of the bytes may go next, and
  // when.
  std::pair<std::size_t, Instant> book_for_other(const std::string& client, std::size_t wanted,
                                                 Instant now);
  std::optional<net::ConnectionId> poll_ready(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return waiting_.empty() ? never : waiting_.begin()->first;
  }

  // The lowest rate that applies, or zero.
  [[nodiscard]] std::uint64_t rate_of(net::ConnectionId connection) const;
  [[nodiscard]] bool is_holding(net::ConnectionId connection) const;
  [[nodiscard]] std::uint64_t debt_of(net::ConnectionId connection) const;

 private:
  struct Lane {
    // Shared by the peer's connections.
    std::shared_ptr<Schedule> of_peer;
    net::PeerId peer;
    Schedule own;
    std::map<std::string, std::uint64_t> caps;
    std::uint64_t cap = 0;
    std::size_t booked = 0;
    std::uint64_t debt = 0;
    Instant ready_at = Instant::min();
  };

  [[nodiscard]] std::uint64_t rate_of(const Lane& lane) const;
  void start_afresh(net::ConnectionId connection, Lane& lane, Instant now);

  std::uint64_t total_rate_ = 0;
  std::uint64_t peer_rate_ = 0;
  Schedule total_;
  std::map<net::PeerId, std::shared_ptr<Schedule>> peers_;
  std::map<std::string, Schedule> others_;
  std::map<net::ConnectionId, Lane> lanes_;
  std::set<std::pair<Instant, net::ConnectionId>> waiting_;
};

}  // namespace dagferry::graphsync
