#pragma once

#include <deque>
#include <functional>
#include <map>

#include "net/multiaddr.hpp"
#include "net/session.hpp"

namespace dagferry::net {

class Connection;
class Host;

using DialCallback = std::move_only_function<void(Result<ConnectionId>, Instant now)>;

struct DialOptions {
  // If too many dials are under way, it waits ahead of the rest.
  bool urgent = false;
  // Leaves out private and loopback addresses, also those that names resolve to.
  bool public_only = false;
  // It neither waits for Limits::dials nor counts against it. The caller bounds such dials.
  // Its connection is closed soon after its last stream, unless another kind of dial has used it.
  bool background = false;
  // If set, it is part of a hole punch, and has only this long. It waits for nothing, and takes no
  // connection that is there already. The caller bounds such dials too.
  std::optional<Duration> punch_for;
};

// Turns names into IP addresses.
class Resolver {
 public:
  using Callback = std::move_only_function<void(Result<std::vector<Multiaddr>>, Instant now)>;

  virtual ~Resolver() = default;
  // Each result has the peer ID of `name`. Calls back at most once, and never at once.
  virtual void resolve(const Multiaddr& name, Callback callback) = 0;
};

// Finds one connection for a list of addresses: it resolves names, and tries the results in turn,
// each with a head start on the next: TCP, then QUIC, and beside these the circuits through relays.
// Equal lists share a dial, and Limits::dials run at once.
class Dialer {
 public:
  // From leaving the queue to the end of the handshake.
  static constexpr Duration timeout = std::chrono::seconds(8);
  static constexpr Duration head_start = std::chrono::milliseconds(250);
  // Time for a direct address nearby, so that no relay hears of it.
  static constexpr Duration relay_delay = std::chrono::milliseconds(30);
  // After a limited connection, for the peer's three tries at a hole punch.
  static constexpr Duration direct_timeout = std::chrono::seconds(18);

  explicit Dialer(Host& host) : host_(&host) {}

  void set_resolver(Resolver& resolver) { resolver_ = &resolver; }
  // See Host::dial().
  void dial(std::vector<Multiaddr> addresses, DialOptions options, DialCallback callback);
  // A connection's handshake has ended, or it has closed. Others' connections are ignored.
  void handle_outcome(ConnectionId connection, const Result<void>& outcome, Instant now);
  // Any connection, also one that the peer opened.
  void handle_established(const Connection& connection, Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;
  // The connections that are still being tried.
  [[nodiscard]] std::size_t attempt_count() const { return attempts_.size(); }

 private:
  struct Untried {
    std::deque<Multiaddr> addresses;
    // The end of the last attempt's head start.
    Instant next_at = never;
  };
  struct Dial {
    std::string key;
    std::vector<Multiaddr> addresses;
    DialOptions options;
    // Empty once they have their answer. After a circuit, the direct attempts still go on.
    std::vector<DialCallback> callbacks;
    Untried direct;
    Untried circuits;
    // A circuit that only leads to a direct connection, and its address.
    std::optional<std::pair<ConnectionId, Multiaddr>> limited;
    // Look-ups and attempts that have not ended.
    std::vector<Multiaddr> resolving;
    std::map<ConnectionId, Multiaddr> connecting;
    std::vector<Error> errors;
    Instant deadline = never;
  };
  using DialPtr = std::shared_ptr<Dial>;

  [[nodiscard]] bool can_start() const;
  bool reuse_connection(const DialPtr& dial, Instant now);
  void start(const DialPtr& dial, Instant now);
  void resolve(const DialPtr& dial, const Multiaddr& name);
  static void add_addresses(Dial& dial, std::vector<Multiaddr> addresses);
  void advance(const DialPtr& dial, Instant now);
  void try_next(const DialPtr& dial, Untried& untried, Instant now);
  void handle_circuit(const DialPtr& dial, ConnectionId connection, Multiaddr address, Instant now);
  void abandon(Dial& dial, bool only_circuits);
  void answer(const DialPtr& dial, const Result<ConnectionId>& result, Instant now, bool is_new);
  void give_up(const DialPtr& dial, Instant now);
  void finish(const DialPtr& dial, const Result<ConnectionId>& result, Instant now,
              bool is_new = false);

  Host* host_;
  Resolver* resolver_ = nullptr;
  std::map<std::string, DialPtr> dials_;
  // Those asked for since the last handle_timeout(), which may need no new connection.
  std::vector<DialPtr> unchecked_;
  std::deque<DialPtr> queue_;
  std::vector<DialPtr> running_;
  std::map<ConnectionId, DialPtr> attempts_;
};

}  // namespace dagferry::net
