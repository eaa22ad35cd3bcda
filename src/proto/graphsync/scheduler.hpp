#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "base/account.hpp"
#include "dagferry/limits.hpp"
#include "dagferry/request.hpp"
#include "net/peer_id.hpp"

namespace dagferry::graphsync {

// Decides whose turn it is to load blocks, and how many bytes. Peers take turns. Within a peer the
// higher priority goes first, and equals take turns. A request that cannot go on holds up nobody.
class Scheduler {
 public:
  // Where a request stands.
  enum class Place : std::uint8_t {
    // Not to be scheduled: undecided, paused or ended.
    aside,
    // Wants a slot.
    waiting,
    // Has a slot, and wants a turn.
    ready,
    // Has a slot, and is taking its turn.
    working,
  };

  struct Turn {
    RequestId id;
    Reservation reservation;
    // The peer had nothing reserved, so one block goes whatever its size.
    bool may_exceed;
  };

  // Gives the bytes a second to which a peer is held, or zero.
  using RateOf = std::function<std::uint64_t(const net::PeerId&)>;

  Scheduler(const Limits& limits, RateOf rate_of)
      : limits_(&limits), rate_of_(std::move(rate_of)) {}

  // False if the peer, or the node, has too many requests. `bytes` is the request's own size.
  bool add(RequestId id, const net::PeerId& peer, std::int32_t priority, std::size_t bytes);
  void remove(RequestId id);

  // For a request that is aside or has taken its turn. Its next block needs `wanted_bytes`.
  void activate(RequestId id, std::size_t wanted_bytes = 0);
  void set_aside(RequestId id);
  // Some of the peer's reservations have ended.
  void wake(const net::PeerId& peer);
  std::optional<Turn> next_turn();

  [[nodiscard]] Reservation reserve(RequestId id, std::size_t bytes) const;
  [[nodiscard]] Place place(RequestId id) const { return tickets_.at(id).place; }
  [[nodiscard]] bool is_out_of_budget(RequestId id) const;
  [[nodiscard]] std::size_t reserved_bytes(const net::PeerId& peer) const;
  [[nodiscard]] std::size_t reserved_bytes() const { return total_->used; }
  void check(std::vector<std::string>& faults) const;

 private:
  // Sorts the next to go first.
  struct Rank {
    std::int64_t negated_priority;
    std::uint64_t serial;
    RequestId id;

    auto operator<=>(const Rank&) const = default;
  };

  struct Peer {
    std::shared_ptr<Account> account;
    std::set<Rank> waiting;
    std::set<Rank> ready;
    std::size_t requests = 0;
    std::size_t request_bytes = 0;
    std::size_t running = 0;
    std::size_t working = 0;
    bool in_line = false;
  };
  using Peers = std::map<net::PeerId, Peer>;

  struct Ticket {
    Peers::iterator peer;
    Rank rank;
    std::size_t bytes;
    std::size_t wanted_bytes = 0;
    Place place = Place::aside;
  };

  void move(Ticket& ticket, Place place);
  void line_up(Peers::iterator peer);
  void fill_slots(Peer& peer);
  [[nodiscard]] std::optional<std::size_t> allowance(const Ticket& ticket) const;

  const Limits* limits_;
  RateOf rate_of_;
  std::shared_ptr<Account> total_ = std::make_shared<Account>();
  Peers peers_;
  std::map<RequestId, Ticket> tickets_;
  std::deque<net::PeerId> line_;
  std::size_t running_ = 0;
  std::size_t running_peers_ = 0;
  std::uint64_t serial_ = 0;
};

}  // namespace dagferry::graphsync
