#include "base/backoff.hpp"

#include <condition_variable>
#include <mutex>

#include "base/random.hpp"

namespace dagferry {

bool Backoff::wait(Duration limit, const std::stop_token& stop) {
  constexpr Duration delay_max = std::chrono::seconds(1);
  if (std::chrono::steady_clock::now() - start_ >= limit) return false;
  // At random, so that the nodes of a fleet do not come back in step.
  std::array<std::uint8_t, 1> share{};
  random_bytes(share);
  const Duration time = delay_ - delay_ * share[0] / 512;
  delay_ = std::min(2 * delay_, delay_max);
  return sleep_unless_stopped(time, stop);
}

bool sleep_unless_stopped(Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace dagferry
