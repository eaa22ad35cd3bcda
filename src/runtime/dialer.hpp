#pragma once

#include <deque>
#include <mutex>

#include "runtime/loop.hpp"

namespace dagferry::runtime {

// Finds one connection for a list of addresses. It resolves names, and tries the results one after
// another with a short head start each. Callers who want the same list share one dial.
class Dialer {
 public:
  using Callback = std::move_only_function<void(Result<net::ConnectionId>, Instant now)>;

  // For the whole dial: names, TCP and the handshake.
  static constexpr Duration timeout = std::chrono::seconds(8);
  static constexpr Duration head_start = std::chrono::milliseconds(250);

  Dialer(Loop& loop, net::Host& host);
  // After the loop has stopped.
  ~Dialer();

  // Only on the loop's thread. Each address needs a peer ID. Calls back once, and never at once.
  void dial(const std::vector<net::Multiaddr>& addresses, Callback callback);

 private:
  struct Dial {
    std::string key;
    std::vector<Callback> callbacks;
    std::deque<net::Multiaddr> untried;
    // Look-ups and attempts that have not ended.
    std::size_t resolving = 0;
    std::size_t connecting = 0;
    std::vector<Loop::AttemptId> attempts;
    std::vector<Error> errors;
  };
  using DialPtr = std::shared_ptr<Dial>;

  // A look-up cannot be cancelled, so its thread may outlive us.
  struct Mailbox {
    std::mutex mutex;
    Loop* loop;
  };

  void resolve_in_background(const DialPtr& dial, const net::Multiaddr& address);
  void try_next(const DialPtr& dial, Instant now);
  void finish(const DialPtr& dial, const Result<net::ConnectionId>& result, Instant now);
  void give_up(const DialPtr& dial, Instant now);

  Loop* loop_;
  net::Host* host_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::map<std::string, DialPtr> dials_;
};

}  // namespace dagferry::runtime
