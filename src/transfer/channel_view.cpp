// What a channel shows of itself: what it waits on, its phase, and its condition with the cause.

#include "base/text.hpp"
#include "transfer/channel.hpp"

namespace dagferry::transfer {
namespace {

// Shorter gaps are normal on a busy machine.
constexpr Duration stillness_shown = std::chrono::seconds(2);

std::string_view explain(WaitingOn waiting_on) {
  switch (waiting_on) {
    case WaitingOn::decision:
      return "our validator has not answered";
    case WaitingOn::slot:
      return "too many others are running";
    case WaitingOn::budget:
    case WaitingOn::peer_credit:
      return "we are sending as fast as the peer and the network take it";
    case WaitingOn::disk:
      return "we are reading or writing blocks";
    case WaitingOn::pause:
      return "it is paused here";
    case WaitingOn::peer:
      return "we are taking blocks as fast as the peer sends them";
    case WaitingOn::network:
      return "the last bytes are on their way out";
    case WaitingOn::connection:
      return "we are dialling the peer";
    case WaitingOn::backoff:
      return "we will try again";
    case WaitingOn::acceptance:
      return "the peer has not answered";
    case WaitingOn::peer_queue:
      return "the peer has accepted it, and has not got to it";
    case WaitingOn::peer_pause:
      return "the peer has paused it";
    case WaitingOn::voucher:
      return "we want a voucher that meets our terms";
    case WaitingOn::restart:
      return "only the peer can take it up again";
    case WaitingOn::completion:
      return "the data has moved, and the peer has not confirmed that";
    case WaitingOn::daemon:
      return "no 'dagferry serve' is running on this repo";
    case WaitingOn::rate_limit:
      return "it is moving at our rate limit";
  }
  return "";
}

}  // namespace

bool Channel::is_paced() const {
  if (!connection_ || !has_requests()) return false;
  const auto gauge = services_->engine.wire().status(*connection_);
  return record_.is_receiver() ? gauge.is_receive_limited : gauge.is_send_limited;
}

bool Channel::is_still() const {
  return still_for_ >= std::min<Duration>(stillness_shown, record_.monitor.stall_interval / 2) &&
         still_for_ > Duration::zero();
}

WaitingOn Channel::waiting_on() const {
  if (record_.is_ending()) return WaitingOn::disk;
  if (record_.user_paused) return WaitingOn::pause;
  if (!awake_) return WaitingOn::daemon;
  if (const auto wait = role_waits_on()) return *wait;
  if (slot_ && !slot_->is_granted()) return WaitingOn::slot;
  if (is_paused_by_us()) return WaitingOn::pause;
  if (standing_.paused_by_peer ||
      (record_.peer_paused && (request_ == 0 || standing_.advances == advances_at_peer_pause_))) {
    return WaitingOn::peer_pause;
  }
  if (standing_.on_wire && is_paced()) return WaitingOn::rate_limit;
  if (!has_requests() || (standing_.on_wire && record_.is_receiver() && !standing_.has_entries &&
                          !standing_.runs_errands))
    return WaitingOn::peer_queue;
  return is_still() && !record_.is_receiver() ? WaitingOn::peer_credit : standing_.waiting_on;
}

Phase Channel::phase() const {
  const bool is_retry = record_.info.attempts > 0;
  switch (waiting_on()) {
    case WaitingOn::pause:
    case WaitingOn::peer_pause:
    case WaitingOn::voucher:
    case WaitingOn::daemon:
      return Phase::paused;
    case WaitingOn::backoff:
    case WaitingOn::restart:
      return Phase::stalled;
    case WaitingOn::connection:
      return is_retry ? Phase::restarting : Phase::connecting;
    case WaitingOn::acceptance:
      return is_retry ? Phase::restarting : Phase::queued;
    case WaitingOn::decision:
    case WaitingOn::slot:
    case WaitingOn::peer_queue:
      return Phase::queued;
    default:
      return record_.is_receiver() && request_ != 0 ? standing_.progress.phase
                                                    : Phase::transferring;
  }
}

Progress Channel::progress() const {
  Progress progress = record_.info.progress;
  progress.phase = phase();
  return progress;
}

Condition Channel::condition() const {
  const WaitingOn wait = waiting_on();
  if (wait == WaitingOn::pause || wait == WaitingOn::peer_pause) return Condition::paused;
  const Phase current = phase();
  if (current == Phase::stalled || current == Phase::restarting || is_still())
    return Condition::stalled;
  const bool moves = current == Phase::transferring || current == Phase::checking;
  return moves && wait != WaitingOn::completion ? Condition::moving : Condition::waiting;
}

std::string Channel::cause() const {
  const std::string_view reason = explain(waiting_on());
  if (condition() != Condition::stalled) return std::string(reason);
  if (is_still()) {
    return fmt::format("the peer has {} nothing for {}", record_.is_receiver() ? "sent" : "taken",
                       format_duration(still_for_));
  }
  const std::optional<Error>& trouble = trouble_ ? trouble_ : record_.info.error;
  return trouble ? fmt::format("{}; {}", trouble->message, reason) : std::string(reason);
}

TransferInfo Channel::describe() const {
  TransferInfo info = record_.info;
  info.progress = progress();
  // A response also says "paused" in answer to our own pause.
  const bool by_peer = record_.peer_paused ||
                       (standing_.paused_by_peer && !(record_.is_receiver() && is_paused_by_us()));
  info.initiator_paused = info.is_initiator ? is_paused_by_us() : by_peer;
  info.responder_paused = info.is_initiator ? by_peer : is_paused_by_us();
  if (is_finished(info.status)) return info;
  info.waiting_on = waiting_on();
  info.condition = condition();
  info.cause = cause();
  if (const MonitorOptions& monitor = record_.monitor;
      is_still() && monitor.stall_min_bytes > 0 && check_at_ != never) {
    const Instant last_check = check_at_ - monitor.stall_interval / monitor.stall_checks;
    info.stalls_at = time_of(last_check - still_for_ + monitor.stall_interval);
  }
  if (info.waiting_on == WaitingOn::backoff && step_at_ != never)
    info.next_attempt = time_of(step_at_);
  return info;
}

}  // namespace dagferry::transfer
