#pragma once

#include <list>

#include "dagferry/request.hpp"
#include "net/rate_limiter.hpp"

namespace dagferry::graphsync {

// A rate that several responses share, such as those of one transfer. Responder::limit_rate() sets
// it. The transfer keeps the group, so that its debt outlives each response.
struct RateGroup {
  std::uint64_t rate = 0;
  net::TokenBucket bucket;
  // Responses load one at a time, or each would add a block to the burst.
  std::list<RequestId> queue;
};

// Holds one response to its group's rate and to the rate that the peer asked for. It delays loading
// and not sending, so a slow response takes up neither the stream nor the send budget.
class Throttle {
 public:
  explicit Throttle(RequestId id) : id_(id) {}

  // Comes before the first acquire().
  void join(std::shared_ptr<RateGroup> group) { group_ = std::move(group); }

  void set_peer_rate(std::uint64_t rate) {
    if (std::exchange(peer_rate_, rate) != rate) peer_bucket_ = {};
  }
  [[nodiscard]] std::uint64_t rate() const { return net::lower_rate(peer_rate_, group_->rate); }

  // Returns when the response may load a batch, or `never` while another is ahead in its group.
  Instant acquire(Instant now) {
    if (peer_bucket_.paid_at() > now || group_->rate == 0) return peer_bucket_.paid_at();
    if (!position_) position_ = group_->queue.insert(group_->queue.end(), id_);
    return group_->queue.front() == id_ ? group_->bucket.paid_at() : never;
  }

  void book(std::size_t bytes, Instant loaded_at) {
    peer_bucket_.book(bytes, peer_rate_, loaded_at);
    group_->bucket.book(bytes, group_->rate, loaded_at);
  }

  // Leaves the group's queue. Returns the response that has thereby come first, if any.
  std::optional<RequestId> release() {
    const auto position = std::exchange(position_, std::nullopt);
    if (!position) return std::nullopt;
    const auto next = group_->queue.erase(*position);
    if (next != group_->queue.begin() || next == group_->queue.end()) return std::nullopt;
    return *next;
  }

 private:
  RequestId id_;
  std::shared_ptr<RateGroup> group_;
  std::optional<std::list<RequestId>::iterator> position_;
  std::uint64_t peer_rate_ = 0;
  net::TokenBucket peer_bucket_;
};

}  // namespace dagferry::graphsync
