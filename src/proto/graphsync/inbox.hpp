#pragma once

#include <deque>

#include "base/account.hpp"
#include "base/frame_reader.hpp"
#include "net/host.hpp"
#include "net/rate_limiter.hpp"
#include "proto/graphsync/message.hpp"

namespace dagferry::graphsync {

// What arrives from one connection: cut into frames, decoded and hashed by jobs, and handed on in
// order. Credit goes back to the peer only while little of it is waiting to be consumed.
class Inbox {
 public:
  static constexpr std::size_t held_bytes_max = 6 << 20;

  // Frames for one job, which fills in the messages.
  struct Batch {
    std::vector<SharedBytes> frames;
    std::vector<Result<Message>> messages;
    std::size_t bytes = 0;
    bool decoded = false;

    void decode();
  };

  Inbox(net::Host& host, net::RateLimiter& limiter, net::ConnectionId connection)
      : host_(&host), limiter_(&limiter), connection_(connection) {}

  // False if the peer has too many streams.
  bool open(net::StreamRef stream);
  Result<void> handle_data(net::StreamRef stream, ByteView data, std::size_t frame_bytes_max);
  MutableBytes room_for(net::StreamRef stream);
  // True if the stream ended within a message.
  bool close(net::StreamRef stream);

  // The next batch to decode, if there is one and few enough are under way.
  std::shared_ptr<Batch> start_batch();
  // The oldest batch, once it is decoded.
  std::shared_ptr<Batch> take_decoded();
  [[nodiscard]] bool in_message() const {
    return std::ranges::any_of(streams_,
                               [](const auto& one) { return one.second.frames.in_frame(); });
  }
  [[nodiscard]] bool is_drained() const { return batches_.empty(); }

  // Counts bytes of a decoded message against the credit, until they are consumed.
  [[nodiscard]] Reservation hold(std::size_t bytes) const { return {held_, bytes}; }
  // A message in progress is not counted, so credit always flows until it is whole.
  [[nodiscard]] bool is_full() const { return batched_bytes_ + held_->used > held_bytes_max; }
  // True if the inbox is full. Credit that the limiter holds back is asked for again when that is
  // ready.
  bool return_credit(Instant now);

 private:
  struct Stream {
    FrameReader frames{0};
    std::size_t credit_owed = 0;
    // Credit that the limiter allowed and the peer has not used. Bytes beyond it, such as a
    // stream's first window, become debt.
    std::size_t credit_paid = 0;
  };

  net::Host* host_;
  net::RateLimiter* limiter_;
  net::ConnectionId connection_;
  std::map<net::StreamRef, Stream> streams_;
  // The first `started_` of them have been given to jobs.
  std::deque<std::shared_ptr<Batch>> batches_;
  std::size_t started_ = 0;
  std::size_t batched_bytes_ = 0;
  std::shared_ptr<Account> held_ = std::make_shared<Account>();
};

}  // namespace dagferry::graphsync
