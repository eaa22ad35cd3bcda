#pragma once

#include <deque>

#include "base/frame_reader.hpp"
#include "net/host.hpp"
#include "proto/bitswap/message.hpp"

namespace dagferry::bitswap {

// What arrives from one connection: cut into frames, decoded and hashed by jobs, and handed on in
// order. Go opens a stream for each message, and each stream comes with credit, so credit cannot
// hold a peer back. The client does that by sending fewer wants.
class Inbox {
 public:
  // Frames for one job, which fills in the messages.
  struct Batch {
    std::vector<SharedBytes> frames;
    std::vector<Result<Message>> messages;
    std::size_t bytes = 0;
    bool is_decoded = false;

    void decode(bool with_blocks);
  };

  explicit Inbox(net::Host& host) : host_(&host) {}

  void open(net::StreamRef stream);
  // An error ends the stream. A peer from which no blocks are expected may take up less memory.
  Result<void> handle_data(net::StreamRef stream, ByteView data, bool expects_blocks, Instant now);
  MutableBytes room_for(net::StreamRef stream);
  void close(net::StreamRef stream) { streams_.erase(stream); }

  // The next batch to decode, if there is one and few enough are under way.
  std::shared_ptr<Batch> start_batch();
  // The oldest batch, once it is decoded.
  std::shared_ptr<Batch> take_decoded();

  [[nodiscard]] bool is_drained() const { return batches_.empty(); }
  // What has arrived of the messages that have not been handed on.
  [[nodiscard]] std::size_t pending_bytes() const;

 private:
  struct Stream {
    FrameReader frames;
    // Both are of the frame in progress.
    std::size_t arrived_bytes = 0;
    std::size_t due_bytes = 0;
  };

  [[nodiscard]] std::size_t bytes_in_progress() const;

  net::Host* host_;
  std::map<net::StreamRef, Stream> streams_;
  // The first `started_` of them have been given to jobs.
  std::deque<std::shared_ptr<Batch>> batches_;
  std::size_t started_ = 0;
  std::size_t batched_bytes_ = 0;
};

}  // namespace dagferry::bitswap
