// A channel's watch on itself: its deadline, its stall checks and its audit.
#include "base/text.hpp"
#include "transfer/channel.hpp"

namespace dagferry::transfer {

// A job that began in time may yet bring progress, and our own disk is not the peer's fault.
void Channel::enforce_deadline(Instant now) {
  if (!record_.info.deadline) return;
  const Instant due = services_->config.calendar.instant_of(*record_.info.deadline);
  if (due <= now && standing_.busy_since >= due) expire(now);
}

void Channel::expire(Instant now) {
  const MonitorOptions& monitor = record_.monitor;
  auto allowed = record_.accepted ? monitor.idle_timeout : monitor.accept_timeout;
  if (record_.data_done) allowed = monitor.complete_timeout;
  const auto fail_as = [&](std::string_view what) {
    fail_with(make_error(ErrorCode::timeout, "{} {}", what, format_duration(allowed)), now);
  };
  const std::optional<Error> trouble = trouble_ ? trouble_ : record_.info.error;
  if (!connection_ && trouble && record_.info.is_initiator) {
    return fail_with(fail("no progress for " + format_duration(allowed), *trouble).error(), now);
  }
  switch (waiting_on()) {
    case WaitingOn::slot:
      return fail_as("other transfers kept it waiting for");
    case WaitingOn::decision:
      return fail_as("the validator did not answer within");
    case WaitingOn::pause:
      return fail_as("the application kept the request paused for");
    case WaitingOn::peer_pause:
      return fail_as("the peer kept the request paused for");
    case WaitingOn::voucher:
      return fail_as("no voucher met the terms within");
    case WaitingOn::restart:
      return fail_as("the initiator did not restart it within");
    case WaitingOn::completion:
      return fail_as("the peer did not confirm the end within");
    default:
      if (!record_.accepted) return fail_as("the peer did not accept the transfer within");
      return fail_as(record_.is_receiver() ? "the peer sent no block for"
                                           : "the peer took no block for");
  }
}

bool Channel::is_held_up_here() const {
  if (request_ == 0) return false;
  if (record_.is_receiver()) return standing_.on_wire && standing_.busy_since != never;
  return !standing_.on_wire &&
         (standing_.waiting_on == WaitingOn::disk || standing_.waiting_on == WaitingOn::budget);
}

bool Channel::expects_movement() const {
  if (!record_.is_receiver())
    return standing_.on_wire || !subrequests_.empty() || (record_.data_done && !record_.finalizing);
  // A peer's word that it has paused can be stale, so it holds only until more data comes.
  const bool said_paused = record_.peer_paused && standing_.advances == advances_at_peer_pause_;
  return standing_.on_wire && standing_.answered && !standing_.acknowledged &&
         !standing_.paused_by_peer && !said_paused && !is_paused_by_us();
}

// A transfer that only waits is not checked, so that ten thousand of them cost nothing.
void Channel::watch(Instant now) {
  const MonitorOptions& monitor = record_.monitor;
  const bool is_watched = awake_ && connection_ && !record_.is_ending();
  if (is_watched && (expects_movement() || is_held_up_here() || standing_.awaits_attributes))
    watch_for_an_interval(now);
  if (!is_watched || now > watch_until_) {
    check_at_ = never;
    return reset_stall_watch();
  }
  if (check_at_ != never && now < check_at_) return;
  const Duration period = std::max<Duration>(
      Duration(monitor.stall_interval) / monitor.stall_checks, std::chrono::milliseconds(1));
  const bool is_first = check_at_ == never;
  // After a delay of our own, such as a suspended process, the checks do not catch up.
  check_at_ = is_first || check_at_ + period <= now ? now + period : check_at_ + period;
  if (is_first) last_reading_ = {};
  check(now);
}

Reading read_connection(const Services& services, net::ConnectionId connection) {
  const net::Connection* open = services.host.connection(connection);
  if (open == nullptr) return {};
  const auto gauge = services.engine.wire().status(connection);
  const net::LinkStats link = services.host.link_stats(connection);
  const auto line = services.directory.by_connection.find(connection);
  return {gauge.traffic.sent_bytes,
          gauge.traffic.received_bytes + link.undecrypted_bytes,
          gauge.traffic.backlog_bytes,
          link.credited_bytes,
          link.acknowledged_bytes,
          link.unacknowledged_bytes,
          line == services.directory.by_connection.end() ? 0 : line->second.messages_heard};
}

Reading Channel::read_line() const {
  return connection_ ? read_connection(*services_, *connection_) : Reading();
}

void Channel::check(Instant now) {
  const MonitorOptions& monitor = record_.monitor;
  const net::ConnectionId connection = connection_.value_or(0);
  const Reading reading = read_line();
  const auto gauge = services_->engine.wire().status(connection);
  const bool receives = record_.is_receiver();

  // The peer cannot tell our slow disk or our rate limit from a dead link, unless we say something.
  const Reading last = std::exchange(last_reading_, reading);
  const bool paced = is_paced();
  const bool little_moved =
      (receives ? reading.received_bytes < last.received_bytes + monitor.stall_min_bytes
                : reading.sent_bytes < last.sent_bytes + monitor.stall_min_bytes);
  const bool looks_dead = (paced && little_moved) ||
                          (receives ? gauge.is_withholding_credit
                                    : is_held_up_here() && last.sent_bytes > 0 && little_moved);
  Instant& heartbeat_at = services_->directory.by_connection.at(connection).heartbeat_at;
  if (looks_dead && heartbeat_at <= now && is_known_to_peer() && !telling_of_pause_) {
    heartbeat_at = now + (check_at_ - now) / 2;
    told_paused_ = !is_paused_by_us();
    tell_of_pause();
  }

  // A message that has begun must go on, whichever request it is for.
  const bool is_mid_message = receives && standing_.on_wire && gauge.in_message;
  if (is_mid_message) watch_for_an_interval(now);
  // Where no data is due, before the first block and after the last, only a ping tells a dead link
  // from a slow peer. While TCP has bytes outstanding, the ping would only wait behind them.
  const bool awaits_word =
      record_.data_done || standing_.awaits_attributes || !(expects_movement() || is_mid_message);
  if (awaits_word && record_.info.is_initiator && monitor.stall_min_bytes > 0 &&
      reading.unacknowledged_bytes == 0) {
    services_->host.shorten_keepalive(connection, monitor.stall_interval,
                                      now + monitor.stall_interval);
  }
  if (!(expects_movement() || is_mid_message) || paced ||
      (receives && (gauge.is_withholding_credit || is_held_up_here()))) {
    return reset_stall_watch();
  }
  judge(last, reading, now);
}

void Channel::judge(const Reading& last, const Reading& reading, Instant now) {
  // More than a ping and its answer.
  constexpr std::uint64_t signs_of_life_bytes = 100;
  const MonitorOptions& monitor = record_.monitor;
  const bool receives = record_.is_receiver();
  const bool is_due = receives || reading.backlog_bytes + reading.unacknowledged_bytes > 0;
  const bool stood_still = is_due && bytes_moved(last, reading) < signs_of_life_bytes &&
                           reading.messages_heard == last.messages_heard;
  still_for_ =
      stood_still ? still_for_ + monitor.stall_interval / monitor.stall_checks : Duration();
  if (!(receives ? stall_watch_.check_receiver(reading, monitor)
                 : stall_watch_.check_sender(reading, monitor)))
    return;
  reset_stall_watch();
  touch();
  handle_stall(make_error(ErrorCode::timeout, "stalled: the peer {} less than {} in {}",
                          receives ? "sent" : "took", format_size(monitor.stall_min_bytes),
                          format_duration(monitor.stall_interval)),
               now);
}

void Channel::reset_stall_watch() {
  stall_watch_.reset();
  still_for_ = {};
}

void Channel::audit(std::vector<std::string>& faults) const {
  const auto report = [&](std::string_view fault) {
    faults.push_back(
        fmt::format("transfer {} ({}) {}", id(), to_string(record_.info.status), fault));
  };
  if (request_ != 0 && !services_->engine.status(request_)) report("holds a request that is gone");
  if (record_.is_ending() || record_.user_paused) return;
  if (!record_.info.deadline) {
    return report(request_ == 0 ? "has neither a request nor a deadline" : "has no deadline");
  }
  const bool will_wake = timer_ <= services_->config.calendar.instant_of(*record_.info.deadline);
  if (awake_ && !will_wake && !touched_ && standing_.busy_since == never)
    report("would sleep past its deadline");
}

}  // namespace dagferry::transfer
