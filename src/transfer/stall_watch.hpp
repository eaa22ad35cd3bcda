#pragma once

#include <vector>

#include "dagferry/channel.hpp"

namespace dagferry::transfer {

// A connection's running totals at one check. One stream carries all of a peer's requests, so a
// channel is judged by its connection: one that is silent while others move is waiting its turn.
struct Reading {
  // Of GraphSync. What has arrived of an unfinished record counts as received.
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t backlog_bytes = 0;
  // Of the whole connection.
  std::uint64_t credit_granted = 0;
  std::uint64_t acknowledged_bytes = 0;
  std::uint64_t unacknowledged_bytes = 0;
  // About any of our channels. A peer that is held up by its own disk sends them as a sign of life.
  std::uint64_t messages_heard = 0;
};

// The readings of the last interval, and the two rules that judge them.
class StallWatch {
 public:
  // Each takes the reading of one check, and is true for a stall.
  bool check_sender(const Reading& reading, const MonitorOptions& options);
  bool check_receiver(const Reading& reading, const MonitorOptions& options);
  // No data is expected, so the interval starts anew.
  void reset() { readings_ = {}; }

 private:
  // The reading of one interval ago, if there is one.
  std::optional<Reading> push(const Reading& reading, const MonitorOptions& options);

  std::vector<Reading> readings_;
};

// The most that any of the counters has gained.
std::uint64_t bytes_moved(const Reading& before, const Reading& after);

}  // namespace dagferry::transfer
