#pragma once

#include <algorithm>
#include <chrono>

namespace dagferry {

// State machines are handed the time; they never read a clock.
using Instant = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

// The deadline of something that waits for nothing.
inline constexpr Instant never = Instant::max();

// A user's timeout, cut so that adding it to the time cannot overflow.
inline std::chrono::milliseconds bounded(std::chrono::milliseconds timeout) {
  return std::min<std::chrono::milliseconds>(timeout, std::chrono::years(100));
}

}  // namespace dagferry
