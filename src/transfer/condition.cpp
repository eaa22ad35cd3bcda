#include "transfer/condition.hpp"

namespace dagferry::transfer {

std::string_view explain(WaitingOn waiting_on, bool receives) {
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
      return receives ? "we are taking blocks as fast as the peer sends them"
                      : "we have sent all that the peer has asked for so far";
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
    case WaitingOn::search:
      return "we are looking for a provider";
  }
  return "";
}

std::optional<Phase> phase_of(WaitingOn waiting_on, bool is_retry) {
  switch (waiting_on) {
    case WaitingOn::pause:
    case WaitingOn::peer_pause:
    case WaitingOn::voucher:
    case WaitingOn::daemon:
      return Phase::paused;
    case WaitingOn::backoff:
    case WaitingOn::restart:
      return Phase::stalled;
    case WaitingOn::search:
      return Phase::searching;
    case WaitingOn::connection:
      return is_retry ? Phase::restarting : Phase::connecting;
    case WaitingOn::acceptance:
      return is_retry ? Phase::restarting : Phase::queued;
    case WaitingOn::decision:
    case WaitingOn::slot:
    case WaitingOn::peer_queue:
      return Phase::queued;
    default:
      return std::nullopt;
  }
}

Condition condition_of(WaitingOn waiting_on, Phase phase) {
  if (phase == Phase::pausing) return Condition::pausing;
  if (waiting_on == WaitingOn::pause || waiting_on == WaitingOn::peer_pause)
    return Condition::paused;
  if (phase == Phase::stalled || phase == Phase::restarting) return Condition::stalled;
  const bool moves = phase == Phase::transferring || phase == Phase::checking;
  return moves && waiting_on != WaitingOn::completion ? Condition::moving : Condition::waiting;
}

}  // namespace dagferry::transfer
