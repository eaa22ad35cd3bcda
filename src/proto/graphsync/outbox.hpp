#pragma once

#include <deque>

#include "base/account.hpp"
#include "ipld/seen.hpp"
#include "net/host.hpp"
#include "net/rate_limiter.hpp"
#include "proto/graphsync/message.hpp"

namespace dagferry::graphsync {

// A message on its way out, and what its owner wants back when it has gone or failed.
struct OutgoingMessage {
  Frame frame;
  // The request that it belongs to, or 0.
  RequestId owner = 0;
  std::vector<BlockInfo> blocks;
  Reservation reservation;
  // The bytes of its blocks, and what the walk had covered with the last of them.
  std::uint64_t payload_bytes = 0;
  ipld::Extent covered;
};

// The one stream on which we send to a connection. Messages wait here and not in the stream, so
// that small ones can overtake and a cancelled request's can be taken back.
class Outbox {
 public:
  // Go resets a stream on which no whole message has arrived for 10 s, and loses what races that.
  static constexpr Duration quiet_time_max = std::chrono::seconds(3);

  Outbox(net::Host& host, net::Protocol& protocol, net::RateLimiter& limiter,
         net::ConnectionId connection)
      : host_(&host), protocol_(&protocol), limiter_(&limiter), connection_(connection) {}

  // An urgent parcel goes ahead of all that are not.
  void push(OutgoingMessage parcel, bool urgent, Instant now);
  // Takes back the owner's parcels that have not started to go out.
  std::vector<OutgoingMessage> withdraw(RequestId owner);
  // A quiet stream is closed unless it is pinned. Each open request pins it, since messages on a
  // new stream could overtake those on the old.
  void pin() { ++pins_; }
  void unpin() { --pins_; }

  // Returns the parcels that are now wholly in the socket.
  std::vector<OutgoingMessage> handle_sent(std::size_t bytes, Instant now);
  void handle_quiet(Instant now);
  // Also for when the limiter is ready.
  void feed(Instant now);
  // Drops the stream, and returns every parcel.
  std::vector<OutgoingMessage> abandon();

  [[nodiscard]] bool owns(net::StreamRef stream) const { return stream_ == stream; }
  // The stream is old enough for Go's limit on one message to have struck.
  [[nodiscard]] bool may_have_been_too_slow(Instant now) const;
  // Since when nothing has been sent; never, if there is no stream.
  [[nodiscard]] Instant quiet_since() const { return stream_ ? active_at_ : never; }
  [[nodiscard]] bool is_out_of_credit() const;
  [[nodiscard]] std::size_t backlog_bytes() const { return backlog_bytes_; }
  [[nodiscard]] std::size_t unreserved_bytes() const { return unreserved_bytes_; }
  [[nodiscard]] std::size_t count_reserved_bytes() const;

 private:
  void write_allowed(Instant now);
  void forget(const OutgoingMessage& parcel, std::size_t unsent_bytes);

  net::Host* host_;
  net::Protocol* protocol_;
  net::RateLimiter* limiter_;
  net::ConnectionId connection_;
  std::optional<net::StreamRef> stream_;
  std::deque<OutgoingMessage> urgent_;
  std::deque<OutgoingMessage> waiting_;
  std::deque<OutgoingMessage> in_stream_;
  std::size_t in_stream_bytes_ = 0;
  // The end of the last parcel in the stream, which the limiter has not let through yet.
  std::deque<SharedBytes> unwritten_;
  std::size_t unwritten_bytes_ = 0;
  // Of the first parcel in the stream.
  std::size_t front_sent_bytes_ = 0;
  std::size_t backlog_bytes_ = 0;
  std::size_t unreserved_bytes_ = 0;
  int pins_ = 0;
  Instant active_at_;
  Instant opened_at_;
};

}  // namespace dagferry::graphsync
