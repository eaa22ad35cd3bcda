#include "node/event_hub.hpp"

namespace dagferry {
namespace detail {
namespace {

bool is_about_a_block(Event::Kind kind) {
  return kind >= Event::Kind::block_queued && kind <= Event::Kind::block_received;
}

bool is_ending(const Event& event) {
  if (event.kind == Event::Kind::transfer_changed) {
    return event.transfer_event == TransferEvent::cleanup_complete;
  }
  return event.kind >= Event::Kind::response_completed &&
         event.kind <= Event::Kind::request_finished;
}

}  // namespace

void EventQueue::offer(const Event& event) {
  if (!filter_.peer.empty() && filter_.peer != event.peer) return;
  if (!filter_.blocks && is_about_a_block(event.kind)) return;
  if (filter_.request && *filter_.request != event.request) return;
  if (!filter_.transfer.empty() && filter_.transfer != event.transfer) return;

  const std::scoped_lock lock(mutex_);
  const bool full = events_.size() >= filter_.capacity;
  if (cut_off_ || (full && merge(event))) return;
  if (full && !is_about_a_block(event.kind) && !is_ending(event)) {
    ++dropped_;
    return;
  }
  if (full && events_.size() - filter_.capacity >= overflow_max) {
    cut_off_ = true;
    return;
  }
  Event& queued = events_.emplace_back(event);
  queued.dropped_before = std::exchange(dropped_, 0);
  if (is_about_a_block(event.kind)) {
    // Merging into anything but the latest of its kind would reorder the blocks.
    merging_.erase({event.request, event.kind});
    if (full) merging_[{event.request, event.kind}] = &queued;
  }
  ready_.notify_one();
}

bool EventQueue::merge(const Event& event) {
  const auto found = merging_.find({event.request, event.kind});
  if (found == merging_.end()) return false;
  Event& merged = *found->second;
  merged.block = {event.block.cid, event.block.index, merged.block.size + event.block.size,
                  merged.block.wire_bytes + event.block.wire_bytes};
  ++merged.count;
  return true;
}

Result<std::optional<Event>> EventQueue::take(std::chrono::milliseconds wait) {
  std::unique_lock lock(mutex_);
  ready_.wait_for(lock, bounded(wait), [this] { return !events_.empty() || cut_off_; });
  if (events_.empty()) {
    if (!cut_off_) return std::nullopt;
    return fail(ErrorCode::limit, "the subscriber fell too far behind, and was cut off");
  }
  const auto merging = merging_.find({events_.front().request, events_.front().kind});
  if (merging != merging_.end() && merging->second == &events_.front()) merging_.erase(merging);
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

Subscription EventHub::subscribe(EventFilter filter) {
  const auto queue = std::make_shared<EventQueue>(std::move(filter));
  const std::scoped_lock lock(mutex_);
  queues_.push_back(queue);
  has_subscribers_ = true;
  if (queue->wants_blocks()) wants_blocks_ = true;
  return Subscription(queue);
}

void EventHub::publish(const Event& event) {
  if (!has_subscribers_) return;
  const std::scoped_lock lock(mutex_);
  bool wanted = false;
  std::erase_if(queues_, [&](const std::weak_ptr<EventQueue>& one) {
    const std::shared_ptr<EventQueue> queue = one.lock();
    if (queue) queue->offer(event);
    wanted = wanted || (queue && queue->wants_blocks());
    return !queue;
  });
  has_subscribers_ = !queues_.empty();
  wants_blocks_ = wanted;
}

}  // namespace detail

Result<std::optional<Event>> Subscription::next(std::chrono::milliseconds wait) {
  return queue_->take(wait);
}

}  // namespace dagferry
