#pragma once

#include <optional>
#include <utility>

#include "base/text.hpp"
#include "net/session.hpp"

namespace dagferry::net {

// Decides when a session pings a silent peer, and when it gives that peer up.
class Keepalive {
 public:
  Keepalive() = default;
  explicit Keepalive(Instant now) : heard_at_(now) {}

  void handle_sign_of_life(Instant now) {
    heard_at_ = now;
    pinged_at_.reset();
  }
  // True if a ping must go out now. An error ends the session.
  Result<bool> handle_timeout(Instant now) {
    if (now < poll_timeout()) return false;
    if (!std::exchange(pinged_at_, now)) return true;
    return fail(ErrorCode::disconnected, "the peer was silent for {}, and did not answer a ping",
                format_duration(now - heard_at_));
  }
  // Counted from the ping, so that a process that was suspended does not blame the peer.
  [[nodiscard]] Instant poll_timeout() const {
    const Instant since = pinged_at_.value_or(heard_at_);
    const bool is_shortened = since + short_interval_ <= short_until_;
    return since + (is_shortened ? short_interval_ : keepalive_interval);
  }
  // See Session::shorten_keepalive().
  void shorten(Duration patience, Instant until) {
    short_interval_ = std::min(patience / 2, keepalive_interval);
    short_until_ = until;
  }
  [[nodiscard]] Instant heard_at() const { return heard_at_; }

 private:
  Instant heard_at_;
  // Of the ping that is unanswered.
  std::optional<Instant> pinged_at_;
  Duration short_interval_{};
  Instant short_until_ = Instant::min();
};

}  // namespace dagferry::net
