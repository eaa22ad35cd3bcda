#pragma once

#include <list>

#include "base/account.hpp"
#include "base/time.hpp"

namespace dagferry::graphsync {

// The responses that one fetch has yet to use. They hold back their connection's credit, which all
// the fetches from that peer share, so a slow fetch can have them counted apart.
class ReceiveBuffer {
 public:
  // Takes a response's hold on the credit. The result is to live until the response is used.
  Reservation add(Reservation credit, Instant now) {
    const std::size_t bytes = credit.bytes();
    held_.push_back({std::move(credit), bytes, now});
    held_bytes_ += bytes;
    return {account_, bytes};
  }

  // Returns the credit for what has been used.
  void release_used() {
    for (; !held_.empty() && held_bytes_ - held_.front().bytes >= bytes(); held_.pop_front())
      held_bytes_ -= held_.front().bytes;
  }

  // Returns the credit for the rest too, unless there is so much that the peer must be stopped.
  void release_all() {
    if (bytes() > uncounted_bytes_max) return;
    held_.clear();
    held_bytes_ = 0;
  }

  [[nodiscard]] std::size_t bytes() const { return account_->used; }
  // When the oldest response came that still holds credit.
  [[nodiscard]] Instant holding_since() const {
    return held_.empty() ? never : held_.front().since;
  }

 private:
  // More than a fetch asks for at once, and than a peer has in flight when it is paused.
  static constexpr std::size_t uncounted_bytes_max = 64 << 20;

  struct Held {
    Reservation credit;
    std::size_t bytes;
    Instant since;
  };

  std::shared_ptr<Account> account_ = std::make_shared<Account>();
  std::list<Held> held_;
  std::size_t held_bytes_ = 0;
};

}  // namespace dagferry::graphsync
