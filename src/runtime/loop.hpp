#pragma once

#include <functional>

#include "net/host.hpp"
#include "net/text_resolver.hpp"

namespace boost::asio {
class io_context;
}

namespace dagferry::runtime {

// The thread that owns protocol state. It keeps time for a host and the state machines on top of
// it, and gives the host TCP, QUIC and DNS. It decides nothing.
class Loop {
 public:
  using Task = std::move_only_function<void(Instant now)>;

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

  // Starts the thread.
  Result<void> start();
  // Says goodbye to the peers, and waits for the thread.
  void stop();
  // From any thread. A task that comes after stop() is never run.
  void post(Task task);
  // Destroy the objects that use it after stop(), and before the loop.
  boost::asio::io_context& context();

  // The rest only from the loop's own thread.

  // For a handler of Asio's: runs the task now, and then all that follows from it.
  void run(Task task);
  net::TextResolver& text_resolver();
  void after(Duration delay, Task task);

 private:
  // All that needs Asio's headers.
  struct Parts;

  net::Host* host_;
  Machine* machine_;
  Instant timer_due_ = never;
  bool next_round_posted_ = false;
  std::unique_ptr<Parts> parts_;
};

}  // namespace dagferry::runtime
