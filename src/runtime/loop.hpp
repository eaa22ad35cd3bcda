#pragma once

#include <functional>

#include "net/host.hpp"

namespace dagferry::runtime {

// The thread that owns protocol state. It moves bytes between sockets and a host, and keeps time.
// It decides nothing.
class Loop {
 public:
  using Task = std::move_only_function<void(Instant now)>;
  using ConnectCallback = std::move_only_function<void(Result<net::ConnectionId>, Instant now)>;
  using AttemptId = std::uint64_t;

  // The state machines on top of the host.
  class Machine {
   public:
    virtual ~Machine() = default;
    // After every input.
    virtual void settle(Instant now) = 0;
    virtual void handle_timeout(Instant now) = 0;
    [[nodiscard]] virtual Instant poll_timeout() const = 0;
  };

  // Both must outlive the loop, and are touched only by its thread from the first task on.
  Loop(net::Host& host, Machine& machine);
  ~Loop();

  // From any thread. A task that comes after stop() is never run.
  void post(Task task);
  // Says goodbye to the peers, and waits for the thread.
  void stop();

  // The rest only from the loop's own thread.

  void after(Duration delay, Task task);
  // Takes an IP address, and returns it with the real port.
  Result<net::Multiaddr> listen(const net::Multiaddr& address);
  void stop_listening();
  // Takes an IP address with a peer ID. Calls back after the handshake, unless abandoned.
  AttemptId connect(const net::Multiaddr& address, ConnectCallback callback);
  void abandon(AttemptId attempt);
  [[nodiscard]] net::Delivery delivery(net::ConnectionId connection) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace dagferry::runtime
