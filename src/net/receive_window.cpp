#include "net/receive_window.hpp"

namespace dagferry::net {
namespace {

// On a fast link, the wait for a processor matters more than the wire's delay.
constexpr Duration round_trip_min = std::chrono::microseconds(500);
// On a slow link the sender's pings wait behind its own data, and credit is all that it hears.
constexpr Duration credit_interval = std::chrono::milliseconds(100);
// A window holds a round trip at this rate, or else the least that keeps a local link busy. More
// would only be memory that fills whenever the disk pauses.
constexpr double link_bytes_per_second_max = 4e9;
constexpr double local_window_bytes = 3 << 20;

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

std::uint32_t ReceiveWindow::release(std::size_t bytes, Duration round_trip, Instant now) {
  unreturned_ += static_cast<std::int64_t>(bytes);
  consumed_ += bytes;
  // A window that is half used within a few round trips is what limits the sender.
  if (!is_fixed_ && consumed_ >= size_ / 2) {
    if (now - epoch_ < 4 * std::max(round_trip, round_trip_min)) grow(round_trip, now);
    consumed_ = 0;
    epoch_ = now;
  }
  const bool is_due = unreturned_ >= size_ / 8 || now - credited_at_ >= credit_interval;
  if (!is_due || unreturned_ <= 0) return 0;
  credited_at_ = now;
  return static_cast<std::uint32_t>(std::exchange(unreturned_, 0));
}

// Doubling alone would take five round trips to fill a long link. The pace at which the last
// window arrived shows what the link can carry.
void ReceiveWindow::grow(Duration round_trip, Instant now) {
  const double rate =
      static_cast<double>(consumed_) / in_seconds(std::max(now - epoch_, round_trip_min));
  const double useful = std::clamp<double>(link_bytes_per_second_max * in_seconds(round_trip),
                                           local_window_bytes, stream_window_bytes_max);
  const double wanted =
      std::min(2 * std::max<double>(size_, rate * in_seconds(round_trip)), useful);
  const std::uint32_t size = std::max(size_, static_cast<std::uint32_t>(wanted));
  unreturned_ += size - std::exchange(size_, size);
}

void ReceiveWindow::fix(std::uint32_t bytes) {
  is_fixed_ = true;
  unreturned_ += std::int64_t{bytes} - std::exchange(size_, bytes);
}

}  // namespace dagferry::net
