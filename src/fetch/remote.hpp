#pragma once

#include <optional>
#include <string>

#include "base/time.hpp"
#include "dagferry/diagnostics.hpp"
#include "net/link_stats.hpp"

namespace dagferry::fetch {

// The remote is disconnected, and all its requests have ended.
struct Failed {
  Error error;
  // Connecting again may help.
  bool is_retryable = true;
  // How long the remote asks to be left alone.
  Duration retry_after{};
  // It counts towards MonitorOptions::max_restarts.
  bool is_counted = true;
};

// What the stall detector is told of a connected remote.
struct Activity {
  net::LinkStats link;
  // Bytes should be moving now. They are not due while a request waits in the peer's queue.
  bool data_is_due = false;
  // It is we who keep the remote waiting: `disk` or `rate_limit`.
  std::optional<WaitingOn> held_back_by;
  // No data is due, but an answer is.
  bool awaits_answer = false;
};

// The other end of a transfer, as the Supervisor sees it: a source, or a peer that we send to. It
// owns no socket, thread or clock, and never retries by itself after it has failed.
class Remote {
 public:
  virtual ~Remote() = default;

  // A peer's ID, or a URL without its password. Safe to print.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual Activity activity() const = 0;
  // What its protocol waits for, if that is not simply the next block.
  [[nodiscard]] virtual std::optional<WaitingOn> waiting_on() const { return std::nullopt; }

  // It then connects or fails, within a deadline of its own.
  virtual void connect(Instant now) = 0;
  // Ends its requests, and drops the events that were not polled. With `stall`, the link is not to
  // be used again.
  virtual void disconnect(const std::optional<Error>& stall, Instant now) = 0;
  // Is called at each stall check, so that it can ping its peer or show that we are alive.
  virtual void keep_alive(const Activity& /*activity*/, Instant /*now*/) {}
};

}  // namespace dagferry::fetch
