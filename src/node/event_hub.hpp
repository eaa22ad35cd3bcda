#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/event_sink.hpp"

namespace dagferry::detail {

// One subscriber's events. Adding never waits for the subscriber.
class EventQueue {
 public:
  // Room beyond the capacity, for endings and merged block events.
  static constexpr std::size_t overflow_max = 1 << 16;

  explicit EventQueue(EventFilter filter) : filter_(std::move(filter)) {}

  [[nodiscard]] bool wants_blocks() const { return filter_.blocks; }
  void offer(const Event& event);
  Result<std::optional<Event>> take(std::chrono::milliseconds wait);

 private:
  bool merge(const Event& event);

  EventFilter filter_;
  std::mutex mutex_;
  std::condition_variable ready_;
  std::deque<Event> events_;
  // For each request and kind, the unread event that later blocks are merged into.
  std::map<std::pair<RequestId, Event::Kind>, Event*> merging_;
  std::uint64_t dropped_ = 0;
  bool cut_off_ = false;
};

// Hands each event to the subscribers who want it. Safe to use from several threads.
class EventHub final : public EventSink {
 public:
  Subscription subscribe(EventFilter filter);

  [[nodiscard]] bool wants_blocks() const override { return wants_blocks_; }
  void publish(const Event& event) override;

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<EventQueue>> queues_;
  std::atomic<bool> has_subscribers_ = false;
  std::atomic<bool> wants_blocks_ = false;
};

}  // namespace dagferry::detail
