#include "net/receive_window.hpp"

namespace dagferry::net {
namespace {

// On a fast link, the wait for a processor matters more than the wire's delay.
constexpr Duration round_trip_min = std::chrono::microseconds(500);
// On a slow link the sender's pings wait behind its own data, and credit is all that it hears.
constexpr Duration credit_interval = std::chrono::milliseconds(100);

}  // namespace

std::uint32_t ReceiveWindow::release(std::size_t bytes, Duration round_trip, Instant now) {
  unreturned_ += static_cast<std::int64_t>(bytes);
  consumed_ += bytes;
  // A window that is half used within a few round trips is what limits the sender.
  if (!is_fixed_ && consumed_ >= size_ / 2) {
    const bool limiting = now - epoch_ < 4 * std::max(round_trip, round_trip_min);
    if (limiting && size_ < stream_window_bytes_max) {
      unreturned_ += size_;
      size_ *= 2;
    }
    consumed_ = 0;
    epoch_ = now;
  }
  const bool is_due = unreturned_ >= size_ / 8 || now - credited_at_ >= credit_interval;
  if (!is_due || unreturned_ <= 0) return 0;
  credited_at_ = now;
  return static_cast<std::uint32_t>(std::exchange(unreturned_, 0));
}

void ReceiveWindow::fix(std::uint32_t bytes) {
  is_fixed_ = true;
  unreturned_ += std::int64_t{bytes} - std::exchange(size_, bytes);
}

}  // namespace dagferry::net
