#pragma once

#include <deque>
#include <functional>
#include <map>

#include "net/multiaddr.hpp"
#include "net/session.hpp"

namespace dagferry::net {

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
// each with a head start on the next. Equal lists share a dial, and Limits::dials run at once.
class Dialer {
 public:
  // From leaving the queue to the end of the handshake.
  static constexpr Duration timeout = std::chrono::seconds(8);
  static constexpr Duration head_start = std::chrono::milliseconds(250);

  explicit Dialer(Host& host) : host_(&host) {}

  void set_resolver(Resolver& resolver) { resolver_ = &resolver; }
  // See Host::dial().
  void dial(std::vector<Multiaddr> addresses, DialOptions options, DialCallback callback);
  // A connection's handshake has ended, or it has closed. Others' connections are ignored.
  void handle_outcome(ConnectionId connection, const Result<void>& outcome, Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;
  // The connections that are still being tried.
  [[nodiscard]] std::size_t attempt_count() const { return attempts_.size(); }

 private:
  struct Dial {
    std::string key;
    std::vector<Multiaddr> addresses;
    DialOptions options;
    // Empty once the dial has ended.
    std::vector<DialCallback> callbacks;
    std::deque<Multiaddr> untried;
    // Look-ups and attempts that have not ended.
    std::vector<Multiaddr> resolving;
    std::map<ConnectionId, Multiaddr> connecting;
    std::vector<Error> errors;
    Instant next_attempt_at = never;
    Instant deadline = never;
  };
  using DialPtr = std::shared_ptr<Dial>;

  [[nodiscard]] bool can_start() const;
  bool reuse_connection(const DialPtr& dial, Instant now);
  void start(const DialPtr& dial, Instant now);
  void resolve(const DialPtr& dial, const Multiaddr& name);
  void try_next(const DialPtr& dial, Instant now);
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
