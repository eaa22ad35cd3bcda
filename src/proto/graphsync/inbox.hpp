#pragma once

#include <deque>

#include "base/account.hpp"
#include "base/frame_reader.hpp"
#include "net/host.hpp"
#include "net/rate_limiter.hpp"
#include "proto/graphsync/link_meter.hpp"
#include "proto/graphsync/message.hpp"

namespace dagferry::graphsync {

// What arrives from one connection: cut into frames, decoded and hashed by jobs, and handed on in
// order. Credit goes back to the peer only while little of it is waiting to be consumed.
//
// Several blocks hash faster together, so a large one waits a moment for those that follow it.
class Inbox {
 public:
  // Unless more is needed for the large blocks that are hashed together.
  static constexpr std::size_t held_bytes_max = 6 << 20;

  // Frames for one job, which makes messages of them. It stops early if they unpack to much, and
  // the rest then waits for another job.
  struct Batch {
    enum class State : std::uint8_t { waiting, decoding, decoded };

    std::vector<SharedBytes> frames;
    // One for each frame, once it was decoded. Only the first `unpacked` are ready for use.
    std::vector<Result<Message>> messages;
    std::size_t unpacked = 0;
    std::size_t bytes = 0;
    std::size_t large_frames = 0;
    Instant since;
    State state = State::waiting;
    bool had_compressed = false;

    // Compressed messages are dropped unless we await responses, so that no stranger has us unpack.
    void decode(bool awaits_responses);
  };

  Inbox(net::Host& host, net::RateLimiter& limiter, net::ConnectionId connection,
        std::size_t large_blocks_per_hashing);

  // False if the peer has too many streams.
  bool open(net::StreamRef stream);
  Result<void> handle_data(net::StreamRef stream, ByteView data, std::size_t frame_bytes_max,
                           Instant now);
  MutableBytes room_for(net::StreamRef stream);
  // True if the stream ended within a message.
  bool close(net::StreamRef stream);

  // The next batch to decode, if there is one and few enough are under way.
  std::shared_ptr<Batch> start_batch(Instant now);
  // When the newest batch stops waiting for further blocks, or `never` if it does not wait.
  [[nodiscard]] Instant gathers_until() const;
  // The messages of the oldest batch, once it is decoded.
  std::optional<std::vector<Result<Message>>> take_decoded();
  // Then even a small frame can be much work.
  [[nodiscard]] bool has_met_compression() const { return has_met_compression_; }
  [[nodiscard]] std::uint64_t link_rate() const { return meter_.rate(); }
  [[nodiscard]] bool in_message() const {
    return std::ranges::any_of(streams_,
                               [](const auto& one) { return one.second.frames.in_frame(); });
  }
  [[nodiscard]] bool is_drained() const { return batches_.empty(); }

  // Counts bytes of a decoded message against the credit, until they are consumed.
  [[nodiscard]] Reservation hold(std::size_t bytes) const { return {held_, bytes}; }
  // A message in progress is not counted, so credit always flows until it is whole.
  [[nodiscard]] bool is_full() const { return batched_bytes_ + held_->used > bytes_max_; }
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

  [[nodiscard]] bool has_room(const Batch& batch) const;

  net::Host* host_;
  net::RateLimiter* limiter_;
  net::ConnectionId connection_;
  std::size_t large_frames_wanted_;
  std::size_t bytes_max_;
  // When the peer last sent something, or was last held up by us.
  Instant quiet_since_;
  std::map<net::StreamRef, Stream> streams_;
  std::deque<std::shared_ptr<Batch>> batches_;
  LinkMeter meter_;
  bool has_met_compression_ = false;
  std::size_t batched_bytes_ = 0;
  std::shared_ptr<Account> held_ = std::make_shared<Account>();
};

}  // namespace dagferry::graphsync
