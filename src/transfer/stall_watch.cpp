#include "transfer/stall_watch.hpp"

#include <algorithm>

namespace dagferry::transfer {
namespace {

// What counts as received can step back a little, when a record turns out to be a ping.
std::uint64_t gain(std::uint64_t before, std::uint64_t after) {
  return after - std::min(before, after);
}

std::uint64_t bytes_taken(const Reading& before, const Reading& after) {
  return std::max({gain(before.sent_bytes, after.sent_bytes),
                   gain(before.credit_granted, after.credit_granted),
                   gain(before.acknowledged_bytes, after.acknowledged_bytes)});
}

}  // namespace

std::optional<Reading> StallWatch::push(const Reading& reading, const MonitorOptions& options) {
  readings_.push_back(reading);
  if (readings_.size() <= options.stall_checks) return std::nullopt;
  const Reading oldest = readings_.front();
  readings_.erase(readings_.begin());
  return oldest;
}

// The backlog is the one at the interval's start, so a late burst, an idle sender and a short tail
// are no stall, and the rule holds for a budget of any size. The socket has a backlog of its own.
bool StallWatch::check_sender(const Reading& reading, const MonitorOptions& options) {
  const std::optional<Reading> start = push(reading, options);
  if (!start || reading.messages_heard != start->messages_heard) return false;
  if (bytes_taken(*start, reading) >= options.stall_min_bytes) return false;
  return gain(start->sent_bytes, reading.sent_bytes) < start->backlog_bytes ||
         gain(start->acknowledged_bytes, reading.acknowledged_bytes) < start->unacknowledged_bytes;
}

bool StallWatch::check_receiver(const Reading& reading, const MonitorOptions& options) {
  const std::optional<Reading> start = push(reading, options);
  return start && reading.messages_heard == start->messages_heard &&
         gain(start->received_bytes, reading.received_bytes) < options.stall_min_bytes;
}

std::uint64_t bytes_moved(const Reading& before, const Reading& after) {
  return std::max(bytes_taken(before, after), gain(before.received_bytes, after.received_bytes));
}

}  // namespace dagferry::transfer
