#pragma once

#include "net/session.hpp"

namespace dagferry::net {

// Decides when one stream's credit goes back to the sender, and how far its window grows.
class ReceiveWindow {
 public:
  ReceiveWindow() = default;
  explicit ReceiveWindow(Instant now) : epoch_(now) {}

  // The consumer is done with these bytes. Returns the credit to send now, which may be none.
  std::uint32_t release(std::size_t bytes, Duration round_trip, Instant now);
  // See Session::fix_window().
  void fix(std::uint32_t bytes);

 private:
  void grow(Duration round_trip, Instant now);

  std::uint32_t size_ = stream_window_bytes_initial;
  bool is_fixed_ = false;
  // Below zero only between fix() and the next release.
  std::int64_t unreturned_ = 0;
  Instant credited_at_;
  // Consumption since `epoch_` decides whether the window grows.
  std::uint64_t consumed_ = 0;
  Instant epoch_;
};

}  // namespace dagferry::net
