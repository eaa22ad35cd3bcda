#include "ui/progress_bar.hpp"

#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

using namespace std::chrono_literals;

constexpr auto tick = 100ms;
constexpr auto event_interval = 100ms;
constexpr auto plain_line_interval = 5s;
constexpr auto rate_window = 3s;
constexpr std::size_t bar_width_min = 8;
constexpr std::size_t bar_width_max = 30;
// The figures keep this much room, so that the bar's length does not jump with theirs.
constexpr std::size_t figures_width = 54;

auto clock_now() { return std::chrono::steady_clock::now(); }

std::uint64_t done_bytes(const Progress& progress) {
  return progress.checked_bytes.value_or(progress.bytes);
}

std::string format_bar(double fraction, std::size_t width) {
  std::string bar(static_cast<std::size_t>(fraction * static_cast<double>(width)), '=');
  bar += '>';
  bar.resize(width, ' ');
  return "[" + bar + "] ";
}

}  // namespace

std::string format_route(const Progress& progress) {
  return progress.route ? fmt::format(", {}", to_string(*progress.route)) : "";
}

std::string format_progress(const Progress& progress, double bytes_per_second, std::size_t width) {
  const std::uint64_t done = done_bytes(progress);
  const std::uint64_t total =
      progress.checked_bytes ? progress.bytes : progress.total_bytes.value_or(0);
  std::string line = fmt::format("{} ", to_string(progress.phase));
  const std::string route = progress.phase == Phase::transferring ? format_route(progress) : "";
  // On a narrow terminal, the bar gives way to "relayed", and "direct" to the bar.
  const std::size_t route_width = progress.route == Route::relayed ? route.size() : 0;
  if (total > 0) {
    const double fraction = static_cast<double>(done) / static_cast<double>(total);
    const std::size_t used = line.size() + figures_width + route_width + 4;
    if (width >= used + bar_width_min)
      line += format_bar(fraction, std::min(width - used, bar_width_max));
    line += fmt::format("{}% {} of {}", static_cast<int>(fraction * 100), format_size(done),
                        format_size(total));
  } else {
    line += fmt::format("{} in {} blocks", format_size(done), progress.blocks);
  }
  const bool moves = progress.phase == Phase::transferring || progress.phase == Phase::hashing ||
                     progress.phase == Phase::checking;
  if (moves)
    line += fmt::format(", {}/s",
                        format_size(static_cast<std::uint64_t>(std::min(bytes_per_second, 1e18))));
  if (moves && total > done && bytes_per_second >= 1) {
    const double seconds =
        std::clamp(static_cast<double>(total - done) / bytes_per_second, 1.0, 1e9);
    line += fmt::format(", {} left", format_duration(std::chrono::seconds(std::llround(seconds))));
  }
  if (width == 0 || line.size() + route.size() < width) line += route;
  if (width > 0 && line.size() >= width) line.resize(width - 1);
  return line;
}

ProgressBar::ProgressBar(Console& console, bool json_events)
    : console_(&console),
      json_events_(json_events),
      next_line_at_(clock_now() + plain_line_interval),
      ticker_([this](const std::stop_token& stop) { tick_until(stop); }) {}

ProgressBar::~ProgressBar() {
  ticker_ = {};
  console_->show_status({});
}

void ProgressBar::update(const Progress& progress) {
  const std::scoped_lock lock(mutex_);
  latest_ = progress;
  // A script must see trouble, however briefly it lasts.
  const bool is_trouble = progress.phase != event_phase_ &&
                          (progress.phase == Phase::stalled || progress.phase == Phase::restarting);
  if (json_events_ &&
      (is_trouble || (progress.bytes != event_bytes_ && clock_now() >= next_event_at_)))
    print_event(progress);
}

void ProgressBar::print_event(const Progress& progress) {
  next_event_at_ = clock_now() + event_interval;
  event_bytes_ = progress.bytes;
  event_checked_bytes_ = progress.checked_bytes;
  event_phase_ = progress.phase;
  console_->print_json({{"event", "progress"},
                        {"blocks", progress.blocks},
                        {"bytes", progress.bytes},
                        {"total_bytes", json_or_null(progress.total_bytes)},
                        {"phase", to_string(progress.phase)},
                        {"checked_bytes", json_or_null(progress.checked_bytes)},
                        {"route", api::name_or_null(progress.route)}});
}

void ProgressBar::tick_until(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!tick_wait_.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) {
    if (!latest_) continue;
    const Progress progress = *latest_;
    const bool changed = progress.bytes != event_bytes_ || progress.phase != event_phase_ ||
                         progress.checked_bytes != event_checked_bytes_;
    if (json_events_ && changed && clock_now() >= next_event_at_) print_event(progress);
    lock.unlock();
    show(progress, clock_now());
    lock.lock();
  }
}

void ProgressBar::show(const Progress& progress, Instant now) {
  const double rate = measure_rate(progress, now);
  if (const std::size_t width = console_->terminal_width(); width > 0) {
    console_->show_status(format_progress(progress, rate, width));
  } else if (now >= next_line_at_) {
    next_line_at_ = now + plain_line_interval;
    console_->tell(format_progress(progress, rate, 0));
  }
}

double ProgressBar::measure_rate(const Progress& progress, Instant now) {
  const std::uint64_t done = done_bytes(progress);
  if (progress.phase != sampled_phase_ || (!samples_.empty() && done < samples_.back().bytes)) {
    samples_.clear();
  }
  sampled_phase_ = progress.phase;
  samples_.push_back({now, done});
  while (now - samples_.front().at > rate_window) samples_.pop_front();
  const std::chrono::duration<double> elapsed = now - samples_.front().at;
  return samples_.size() < 2 ? 0
                             : static_cast<double>(done - samples_.front().bytes) / elapsed.count();
}

}  // namespace dagferry::app
