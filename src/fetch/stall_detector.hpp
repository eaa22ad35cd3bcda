#pragma once

#include <vector>

#include "base/time.hpp"
#include "dagferry/channel.hpp"
#include "net/link_stats.hpp"

namespace dagferry::fetch {

// Judges one direction of a link by its totals at each check. One link carries all of a peer's
// requests, so a transfer that is silent while others move is only waiting its turn.
class StallDetector {
 public:
  explicit StallDetector(bool receives) : receives_(receives) {}

  // True for a stall.
  bool check(const net::LinkStats& link, const MonitorOptions& options);
  // No data is due, so the interval starts anew.
  void reset() { *this = StallDetector(receives_); }

  [[nodiscard]] bool is_checking() const { return !samples_.empty(); }
  // How long data has been due with none moving. It shows long before the stall is acted on.
  [[nodiscard]] Duration still_for() const { return still_for_; }

 private:
  bool receives_;
  // Of the last interval, oldest first.
  std::vector<net::LinkStats> samples_;
  Duration still_for_{};
};

Duration check_period(const MonitorOptions& options);
// What has arrived, or what the peer has taken, between two samples.
std::uint64_t bytes_moved(const net::LinkStats& before, const net::LinkStats& after, bool receives);

}  // namespace dagferry::fetch
