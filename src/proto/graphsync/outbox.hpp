#pragma once

#include <deque>

#include "base/account.hpp"
#include "ipld/seen.hpp"
#include "net/host.hpp"
#include "net/rate_limiter.hpp"
#include "proto/graphsync/message.hpp"

namespace dagferry::graphsync {

// A message on its way out. It goes back to its owner when it has been sent or has failed.
struct OutgoingMessage {
  Frame frame;
  // The request that it belongs to, or 0.
  RequestId owner = 0;
  // Its part of the send budget. Only the messages of a walk have one.
  Reservation reservation;
  // So that traffic totals count it once, although a pause may withdraw it and queue it again.
  bool was_queued = false;

  // The rest describes a message of a walk.
  Status status = Status::partial_response;
  bool has_extensions = false;
  // Only kept if someone subscribes to block events.
  std::vector<BlockInfo> blocks;
  // Of the blocks that it carries.
  std::uint64_t payload_bytes = 0;
  // What the walk had covered with its last entry.
  ipld::Extent covered;

  [[nodiscard]] bool is_from_walk() const { return reservation.bytes() > 0; }
};

// The one stream on which we send to a connection. A message enters the stream only when those
// before it are in the socket. Until then it can be overtaken or withdrawn.
class Outbox {
 public:
  enum class Which : std::uint8_t { all, from_walk };

  Outbox(net::Host& host, net::Protocol& protocol, net::RateLimiter& limiter,
         net::ConnectionId connection)
      : host_(&host), protocol_(&protocol), limiter_(&limiter), connection_(connection) {}

  // An urgent message goes ahead of all that are not, and cannot be withdrawn.
  void push(OutgoingMessage message, bool urgent, Instant now);
  // Takes back the owner's messages that have not entered the stream, in their order.
  std::vector<OutgoingMessage> withdraw(RequestId owner, Which which);
  // A quiet stream is closed unless it is pinned. Each open request pins it, since messages on a
  // new stream could overtake those on the old.
  void pin() { ++pins_; }
  void unpin() { --pins_; }

  // Returns the messages that are now wholly in the socket.
  std::vector<OutgoingMessage> handle_sent(std::size_t bytes, Instant now);
  void handle_quiet(Instant now);
  // Writes what may go now. For when the limiter is ready, or credit may have come.
  void feed(Instant now);
  // Drops the stream, and returns every message.
  std::vector<OutgoingMessage> abandon();

  [[nodiscard]] bool owns(net::StreamRef stream) const { return stream_ == stream; }
  // Whether an urgent message would overtake one of this owner's.
  [[nodiscard]] bool has_waiting(RequestId owner) const;
  // The next message has not started. Only feed() notices the credit that it waits for.
  [[nodiscard]] bool awaits_credit() const { return in_stream_.empty() && backlog_bytes_ > 0; }
  [[nodiscard]] bool is_out_of_credit() const;
  // The stream is old enough for Go's time limit on one message to have expired.
  [[nodiscard]] bool may_have_been_too_slow(Instant now) const;
  // Since when nothing has been sent; never, if there is no stream.
  [[nodiscard]] Instant quiet_since() const { return stream_ ? active_at_ : never; }
  [[nodiscard]] std::size_t backlog_bytes() const { return backlog_bytes_; }
  [[nodiscard]] std::size_t unreserved_bytes() const { return unreserved_bytes_; }
  [[nodiscard]] std::size_t count_reserved_bytes() const;

 private:
  // Urgent messages sort first, and each kind in the order of arrival.
  struct Position {
    bool is_ordinary;
    std::uint64_t serial;

    auto operator<=>(const Position&) const = default;
  };

  void start_messages();
  void write_allowed(Instant now);
  void forget(const OutgoingMessage& message, std::size_t unsent_bytes);

  net::Host* host_;
  net::Protocol* protocol_;
  net::RateLimiter* limiter_;
  net::ConnectionId connection_;
  std::optional<net::StreamRef> stream_;

  std::map<Position, OutgoingMessage> waiting_;
  // The serials of the ordinary messages in `waiting_`, by owner.
  std::set<std::pair<RequestId, std::uint64_t>> by_owner_;
  std::uint64_t last_serial_ = 0;

  std::deque<OutgoingMessage> in_stream_;
  // What is in the socket of the first of them.
  std::size_t front_sent_bytes_ = 0;
  // What the limiter has not let through of them, and what it has but the socket has not taken.
  std::deque<SharedBytes> unwritten_;
  std::size_t unwritten_bytes_ = 0;
  std::size_t written_bytes_ = 0;

  std::size_t backlog_bytes_ = 0;
  std::size_t unreserved_bytes_ = 0;
  int pins_ = 0;
  Instant active_at_;
  Instant opened_at_;
};

}  // namespace dagferry::graphsync
