#include "fetch/stall_detector.hpp"

namespace dagferry::fetch {
namespace {

// More than a ping and its answer.
constexpr std::uint64_t signs_of_life_bytes = 100;

// What counts as received can step back a little, when a record turns out to be a ping.
std::uint64_t gain(std::uint64_t before, std::uint64_t after) {
  return after - std::min(before, after);
}

}  // namespace

Duration check_period(const MonitorOptions& options) {
  return std::max<Duration>(Duration(options.stall_interval) / options.stall_checks,
                            std::chrono::milliseconds(1));
}

std::uint64_t bytes_moved(const net::LinkStats& before, const net::LinkStats& after,
                          bool receives) {
  if (receives) {
    return gain(before.received_bytes + before.undecrypted_bytes,
                after.received_bytes + after.undecrypted_bytes);
  }
  const std::uint64_t taken = std::max(gain(before.sent_bytes, after.sent_bytes),
                                       gain(before.credited_bytes, after.credited_bytes));
  // While data flows towards us, what is acknowledged may be no more than our own window updates.
  if (after.received_bytes > before.received_bytes) return taken;
  return std::max(taken, gain(before.acknowledged_bytes, after.acknowledged_bytes));
}

bool StallDetector::check(const net::LinkStats& link, const MonitorOptions& options) {
  const auto moved_since = [&](const net::LinkStats& before) {
    return link.heartbeats != before.heartbeats ? UINT64_MAX : bytes_moved(before, link, receives_);
  };
  const bool is_due = receives_ || link.backlog_bytes + link.unacknowledged_bytes > 0;
  const bool stood_still =
      is_due && !samples_.empty() && moved_since(samples_.back()) < signs_of_life_bytes;
  still_for_ = stood_still ? still_for_ + check_period(options) : Duration();

  samples_.push_back(link);
  if (samples_.size() <= options.stall_checks) return false;
  const net::LinkStats start = samples_.front();
  samples_.erase(samples_.begin());
  if (moved_since(start) >= options.stall_min_bytes) return false;
  // A sender is judged by its backlog at the interval's start, so a late burst, an idle sender and
  // a short tail are no stall. The socket has a backlog of its own.
  return receives_ || gain(start.sent_bytes, link.sent_bytes) < start.backlog_bytes ||
         gain(start.acknowledged_bytes, link.acknowledged_bytes) < start.unacknowledged_bytes;
}

}  // namespace dagferry::fetch
