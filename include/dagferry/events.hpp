#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "dagferry/channel.hpp"

namespace dagferry {

// Something that happened on the wire, or to a transfer. Later releases may add kinds.
struct Event {
  enum class Kind : std::uint8_t {
    request_queued,   // A peer's request was admitted, or ours was sent.
    request_started,  // Its walk began, or its first entries arrived.
    block_queued,     // Each is followed by exactly one of the next two.
    block_sent,       // All of its bytes were written to the socket.
    block_failed,     // It will not be sent; `error` says why.
    block_received,   // It arrived, and was verified against our own walk.
    receive_error,    // A message from the peer was unreadable or cut off. Has no request.

    // Endings. Each request has exactly one, as its last event.
    response_completed,  // The last status of our response was written to the socket.
    cancelled_by_peer,   // The requester cancelled.
    response_failed,     // Our response could not be delivered; `error` says why.
    request_finished,    // Our request ended; `error` is set unless it reached the walk's end.

    // Has no request. It is published once it is durable, and `cleanup_complete` is an ending.
    transfer_changed,

    access_refused,  // The peer asked for something that it may not have. Has no request.
  };

  Kind kind = Kind::request_queued;
  RequestId request = 0;
  Direction direction = Direction::incoming;
  std::string peer;
  // Of block events. If `count` is above 1, this is the last of that many blocks, which were merged
  // because the subscriber lagged, and `size` and `wire_bytes` are their sums.
  BlockInfo block;
  std::uint64_t count = 1;
  // The GraphSync status code, for response_completed.
  int status = 0;
  std::optional<Error> error;
  // Events that were dropped just before this one. Never block events or endings.
  std::uint64_t dropped_before = 0;

  // Of transfer_changed. The status is the one after the event.
  TransferId transfer;
  TransferEvent transfer_event = TransferEvent::open;
  TransferStatus transfer_status = TransferStatus::requested;
  Cid transfer_root;
  std::uint64_t transfer_bytes = 0;
};

struct EventFilter {
  // Each is ignored if left empty.
  std::string peer;
  std::optional<RequestId> request;
  // The number of unread events from which block events are merged, and others dropped.
  std::size_t capacity = 4096;
  TransferId transfer;
  // Block events cost some time for each block, which is saved if no subscriber wants them.
  bool blocks = true;
};

namespace detail {
class EventQueue;
}

// A bounded queue of events. Destroy it to unsubscribe; it may outlive its Node. Safe to use from
// several threads.
class Subscription {
 public:
  explicit Subscription(std::shared_ptr<detail::EventQueue> queue) : queue_(std::move(queue)) {}

  // The next event, or nothing if none comes within `wait`.
  //
  // Endings are never dropped, and memory is bounded, so a subscriber that falls 65,536 events
  // behind its capacity is cut off: it can read what was queued, and then gets `limit`.
  Result<std::optional<Event>> next(std::chrono::milliseconds wait);

 private:
  std::shared_ptr<detail::EventQueue> queue_;
};

}  // namespace dagferry
