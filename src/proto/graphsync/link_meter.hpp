#pragma once

#include "base/time.hpp"

namespace dagferry::graphsync {

// Measures a link by how long we wait for the rest of messages that have begun. A peer writes a
// message at once, so that time holds neither its work nor ours, compressed or not.
//
// A tunnel can deliver whole messages in bursts, and then looks infinitely fast. So a small part of
// the time between messages counts too, and no link seems that many times faster than its traffic.
class LinkMeter {
 public:
  void handle_data(std::size_t bytes, bool leaves_message_open, Instant now) {
    const Instant since = std::exchange(waiting_since_, now);
    const bool was_in_message = std::exchange(is_in_message_, leaves_message_open);
    if (since == never) return;
    bytes_ += bytes;
    waited_ += was_in_message ? now - since : std::min(now - since, gap_max) / gap_counts_one_in;
    if (bytes_ < sample_bytes && waited_ < sample_time) return;
    const double seconds = std::chrono::duration<double>(waited_).count();
    const double rate = static_cast<double>(bytes_) / std::max(seconds, 1e-6);
    rate_ = static_cast<std::uint64_t>(std::clamp(rate, 1.0, rate_max));
    // Half of each sample counts towards the next.
    bytes_ /= 2;
    waited_ /= 2;
  }

  // For when we hold the peer up ourselves.
  void stop_waiting() { waiting_since_ = never; }

  // In bytes a second. Zero until there is a sample.
  [[nodiscard]] std::uint64_t rate() const { return rate_; }

 private:
  static constexpr std::size_t sample_bytes = 1 << 20;
  static constexpr Duration sample_time = std::chrono::milliseconds(200);
  static constexpr int gap_counts_one_in = 12;
  // A longer gap is mostly a link that is idle.
  static constexpr Duration gap_max = std::chrono::milliseconds(100);
  // Nobody compresses for such a link, so its exact rate is not worth telling.
  static constexpr double rate_max = 1 << 30;

  Instant waiting_since_ = never;
  bool is_in_message_ = false;
  std::size_t bytes_ = 0;
  Duration waited_{};
  std::uint64_t rate_ = 0;
};

}  // namespace dagferry::graphsync
