#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "base/account.hpp"
#include "base/time.hpp"
#include "dagferry/limits.hpp"
#include "dagferry/request.hpp"
#include "net/peer_id.hpp"

namespace dagferry::proto {

// Decides which request loads the next batch of blocks, and how many bytes. A request is one of
// GraphSync, or all the Bitswap wants of a connection. Peers are served round-robin. Within a peer
// the higher priority goes first, and equals alternate.
class SendScheduler {
 public:
  enum class State : std::uint8_t {
    // Not to be scheduled: undecided, paused, throttled or ended.
    suspended,
    // Wants a slot.
    waiting,
    // Has a slot, and wants a grant.
    ready,
    // Has a slot and a grant.
    loading,
  };

  struct Grant {
    RequestId id = 0;
    Reservation reservation;
    // The peer had nothing reserved, so one block goes whatever its size.
    bool may_exceed = false;
    // Counts the batch among those that are on workers.
    Reservation worker;
  };
  // Starts a batch, and destroys the grant once that is loaded. It may also suspend the request.
  using Load = std::function<void(Grant, Instant now)>;

  // Gives the bytes a second to which a peer is held, or zero.
  using RateOf = std::function<std::uint64_t(const net::PeerId&)>;

  SendScheduler(const Limits& limits, std::size_t batches_max, RateOf rate_of)
      : limits_(&limits), batches_max_(batches_max), rate_of_(std::move(rate_of)) {}

  // False if the peer, or the node, has too many requests. `bytes` is the request's own size.
  bool add(RequestId id, const net::PeerId& peer, std::int32_t priority, std::size_t bytes,
           Load load);
  void remove(RequestId id);

  // For a request that is suspended or has loaded its batch. Its next block needs `wanted_bytes`.
  void activate(RequestId id, std::size_t wanted_bytes = 0);
  void suspend(RequestId id);
  // One of the request's reservations has ended, so its peer may have room again.
  void wake(RequestId id) { enqueue(tasks_.at(id).peer); }
  // After any input: grants batches while workers are free.
  void dispatch(Instant now);

  [[nodiscard]] Reservation reserve(RequestId id, std::size_t bytes) const;
  // The messages of paused requests are outside the send budget, so that they hold up no others.
  [[nodiscard]] bool can_hold(RequestId id, std::size_t bytes) const;
  [[nodiscard]] Reservation reserve_held(RequestId id, std::size_t bytes) const;
  [[nodiscard]] std::size_t held_bytes() const { return total_held_->used; }
  [[nodiscard]] State state(RequestId id) const { return tasks_.at(id).state; }
  [[nodiscard]] bool is_out_of_budget(RequestId id) const;
  [[nodiscard]] std::size_t reserved_by(RequestId id) const { return tasks_.at(id).account->used; }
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
    std::shared_ptr<Account> held;
    std::set<Rank> waiting;
    std::set<Rank> ready;
    std::set<Rank> loading;
    std::size_t requests = 0;
    std::size_t request_bytes = 0;
    std::size_t running = 0;
    bool is_enqueued = false;
  };
  using Peers = std::map<net::PeerId, Peer>;

  struct Task {
    Peers::iterator peer;
    Rank rank;
    std::size_t bytes;
    Load load;
    std::shared_ptr<Account> account;
    std::size_t wanted_bytes = 0;
    State state = State::suspended;
  };

  std::optional<Grant> next_grant();
  void move(Task& task, State state);
  void enqueue(Peers::iterator peer);
  void fill_slots(Peer& peer);
  [[nodiscard]] std::optional<std::size_t> allowance(const Task& task) const;

  const Limits* limits_;
  std::size_t batches_max_;
  RateOf rate_of_;
  std::shared_ptr<Account> batches_ = std::make_shared<Account>();
  std::shared_ptr<Account> total_ = std::make_shared<Account>();
  std::shared_ptr<Account> total_held_ = std::make_shared<Account>();
  Peers peers_;
  std::map<RequestId, Task> tasks_;
  std::deque<net::PeerId> round_robin_;
  std::size_t running_ = 0;
  std::size_t running_peers_ = 0;
  std::uint64_t serial_ = 0;
};

}  // namespace dagferry::proto
