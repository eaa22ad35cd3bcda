#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "dagferry/progress.hpp"
#include "ui/console.hpp"

namespace dagferry::app {

// ", direct" or ", relayed", once that is known.
std::string format_route(const Progress& progress);

// "transferring [=====>    ] 52% 1.0 GiB of 2.0 GiB, 610.3 MiB/s, 2 s left", within `width`.
// With a width of 0 there is no bar and no limit.
std::string format_progress(const Progress& progress, double bytes_per_second, std::size_t width);

// Shows progress for as long as it lives: a bar on a terminal, otherwise an occasional line. It
// keeps its own time, so a rate that has fallen to nothing is shown as such.
class ProgressBar {
 public:
  // With `json_events`, progress also goes to standard output.
  ProgressBar(Console& console, bool json_events);
  ~ProgressBar();

  void update(const Progress& progress);

 private:
  using Instant = std::chrono::steady_clock::time_point;

  struct Sample {
    Instant at;
    std::uint64_t bytes;
  };

  void print_event(const Progress& progress);
  void tick_until(const std::stop_token& stop);
  void show(const Progress& progress, Instant now);
  double measure_rate(const Progress& progress, Instant now);

  Console* console_;
  bool json_events_;
  std::mutex mutex_;
  std::condition_variable_any tick_wait_;
  std::optional<Progress> latest_;
  Instant next_event_at_;
  std::uint64_t event_bytes_ = 0;
  std::optional<std::uint64_t> event_checked_bytes_;
  Phase event_phase_ = Phase::checking;

  // Only the ticker's thread uses these.
  std::deque<Sample> samples_;
  Phase sampled_phase_ = Phase::checking;
  Instant next_line_at_;
  std::jthread ticker_;
};

}  // namespace dagferry::app
