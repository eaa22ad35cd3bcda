#pragma once

#include <deque>

#include "base/account.hpp"
#include "net/host.hpp"
#include "net/rate_limiter.hpp"
#include "proto/bitswap/message.hpp"

namespace dagferry::bitswap {

// One stream of ours to a peer, and the messages that wait for it.
class Outbox {
 public:
  // `limiter` may be null. `client` is the peer's ID as text.
  Outbox(net::Host& host, net::ConnectionId connection, net::RateLimiter* limiter,
         std::string client)
      : host_(&host), connection_(connection), limiter_(limiter), client_(std::move(client)) {}

  // Opens a stream of `protocol` if there is none. The reservation ends when the frame is sent.
  void push(net::Protocol& protocol, Frame frame, Reservation reservation, Instant now);
  // Writes what the rate allows. Call it again at ready_at().
  void write(Instant now);
  void handle_sent(std::size_t bytes, Instant now);
  // Ends the stream, and drops what has not been sent.
  void close();

  [[nodiscard]] bool owns(net::StreamRef stream) const { return stream_ == stream; }
  [[nodiscard]] std::size_t backlog_bytes() const { return unwritten_bytes_ + written_bytes_; }
  [[nodiscard]] Instant ready_at() const { return booking_ ? booking_->at : never; }
  // When the stream last moved, or got something to send. Never, if there is no stream.
  [[nodiscard]] Instant active_at() const { return stream_ ? active_at_ : never; }

 private:
  struct Unsent {
    std::size_t bytes;
    Reservation reservation;
  };

  void write_pieces(std::size_t bytes);

  net::Host* host_;
  net::ConnectionId connection_;
  net::RateLimiter* limiter_;
  std::string client_;
  std::optional<net::StreamRef> stream_;
  std::deque<Unsent> messages_;
  std::deque<SharedBytes> unwritten_;
  std::size_t unwritten_bytes_ = 0;
  // Given to the stream, and not yet in the socket.
  std::size_t written_bytes_ = 0;
  std::optional<net::RateLimiter::Booking> booking_;
  Instant active_at_;
};

}  // namespace dagferry::bitswap
