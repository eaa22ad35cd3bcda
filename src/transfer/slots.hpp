#pragma once

#include <functional>
#include <map>

#include "dagferry/limits.hpp"
#include "net/peer_id.hpp"

namespace dagferry::transfer {

// Bounds the transfers that move at once. Peers take turns, and one that has none may always have
// one, so that silent peers cannot shut out the others.
class Slots {
 public:
  // A place in line, and then a slot, for as long as it lives.
  class Ticket {
   public:
    Ticket(Slots& slots, net::PeerId peer, std::int64_t priority, std::function<void()> on_granted);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    [[nodiscard]] bool is_granted() const { return granted_; }

   private:
    friend class Slots;

    Slots* slots_;
    net::PeerId peer_;
    // Sorts the next to go first.
    std::pair<std::int64_t, std::uint64_t> rank_;
    std::function<void()> on_granted_;
    bool granted_ = false;
  };

  explicit Slots(const Limits& limits) : limits_(&limits) {}

  // After the limits have changed.
  void fill();

 private:
  struct Peer {
    std::size_t granted = 0;
    std::map<std::pair<std::int64_t, std::uint64_t>, Ticket*> waiting;
  };

  bool grant_next(Peer& peer);
  void release(const Ticket& ticket);

  const Limits* limits_;
  std::map<net::PeerId, Peer> peers_;
  net::PeerId last_served_;
  std::size_t granted_ = 0;
  std::uint64_t serial_ = 0;
};

}  // namespace dagferry::transfer
