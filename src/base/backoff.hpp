#pragma once

#include <stop_token>

#include "base/time.hpp"

namespace dagferry {

// The waits of a thread that asks a service again and again.
class Backoff {
 public:
  // Long enough for a restart of the service.
  static constexpr Duration patience = std::chrono::seconds(30);
  // For a service that has never answered.
  static constexpr Duration first_patience = std::chrono::seconds(3);

  // Sleeps, longer each time. False, and at once, if `limit` has passed since the backoff was made,
  // or on a stop.
  bool wait(Duration limit, const std::stop_token& stop = {});

 private:
  Instant start_ = std::chrono::steady_clock::now();
  Duration delay_ = std::chrono::milliseconds(20);
};

// False if it was stopped.
bool sleep_unless_stopped(Duration time, const std::stop_token& stop);

}  // namespace dagferry
