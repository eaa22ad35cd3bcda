#pragma once

#include "base/result.hpp"
#include "base/time.hpp"
#include "dagferry/channel.hpp"

namespace dagferry::transfer {

// What a transfer says to one peer about itself: its opening, its pauses and its end. A protocol
// implements it, and steers the Transfer in turn. A source that has no such talk needs none.
class Channel {
 public:
  virtual ~Channel() = default;

  // Takes its next step, after any change, while the transfer lives and is awake.
  virtual void advance(Instant now) = 0;
  // When advance() has something to do without any input.
  [[nodiscard]] virtual Instant next_step() const = 0;
  // The journal has the record as it stands, so the peer may now be told.
  virtual void handle_saved(Instant now) = 0;
  virtual void handle_save_failed(const Error& error, Instant now) = 0;
  // The fetch has ended by itself, and the channel may add to its error. True if the channel will
  // complete the transfer, once the peer has confirmed the end.
  virtual bool handle_fetched(Outcome& /*outcome*/, Instant /*now*/) { return false; }
  // Our user has paused or resumed what we send.
  virtual void set_sending_paused(bool /*paused*/, Instant /*now*/) {}
  // Our user wants a transfer restarted that the peer opened.
  virtual Result<void> request_restart(Instant /*now*/) { return {}; }
  // The transfer ends for this reason, which is fit for the peer, or else because of a cancel.
  virtual void tell_of_end(const std::optional<Error>& reason) = 0;

  struct Status {
    // Of the conversation. What the data waits on is for the Remote to say.
    std::optional<WaitingOn> waiting_on;
    // The application has paused what we send, through its request.
    bool is_paused_here = false;
    bool is_paused_by_peer = false;
    // Blocks are still going out after a pause.
    bool is_pausing = false;
  };
  [[nodiscard]] virtual Status status() const = 0;
};

}  // namespace dagferry::transfer
