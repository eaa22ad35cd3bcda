#pragma once

#include "proto/graphsync/wire.hpp"
#include "proto/send_scheduler.hpp"

namespace dagferry::graphsync {

// The messages of one response, from the walk to the socket. It counts them, publishes the events
// of their blocks, and keeps them out of the outbox while the response is paused.
class ResponseQueue {
 public:
  struct Counters {
    // Whole messages.
    std::uint64_t queued_bytes = 0;
    std::uint64_t sent_bytes = 0;
    // Bytes of blocks that were queued and not given up.
    std::uint64_t payload_bytes = 0;
    // By what is in the socket.
    ipld::Extent covered;
  };

  ResponseQueue(Wire& wire, proto::SendScheduler& scheduler, EventSink& events,
                net::ConnectionId connection, const WireId& wire_id, const RequestInfo& request)
      : wire_(&wire),
        scheduler_(&scheduler),
        events_(&events),
        connection_(connection),
        wire_id_(wire_id),
        request_(&request) {}

  // A message of the walk.
  void push(OutgoingMessage message, Instant now);
  // It overtakes other responses' messages and this one's held messages, but no others.
  void push_status(Status status, const Extensions& extensions, Instant now);
  // For a message that the outbox returns. `error` is null if it was sent.
  void finish(OutgoingMessage message, const Error* error);

  // Holds the walk's messages that have not started, and later ones. If too much is held already,
  // it does nothing, and they go out.
  void hold();
  void release(Instant now);
  void drop_held(const Error& error);
  // Gives up all messages that have not started.
  void drop_all(const Error& error);

  [[nodiscard]] Event make_event(Event::Kind kind) const {
    return {kind, request_->id, Direction::incoming, request_->peer};
  }
  [[nodiscard]] net::ConnectionId connection() const { return connection_; }
  [[nodiscard]] const WireId& wire_id() const { return wire_id_; }
  [[nodiscard]] const Counters& counters() const { return counters_; }
  [[nodiscard]] bool has_held() const { return !held_.empty(); }
  [[nodiscard]] bool is_sending() const { return outbox_messages_ > 0; }
  [[nodiscard]] bool is_sending_blocks() const { return outbox_walk_bytes_ > 0; }
  // The last status that the peer will see, unless more is pushed or released, is "paused".
  [[nodiscard]] bool said_paused() const { return said_paused_; }
  [[nodiscard]] std::size_t count_held_bytes() const;

 private:
  void send(OutgoingMessage message, bool urgent, Instant now);
  void keep(OutgoingMessage message);
  void leave_outbox(const OutgoingMessage& message);
  void give_up(const OutgoingMessage& message, const Error& error);
  void publish(const OutgoingMessage& message, Event::Kind kind,
               const Error* error = nullptr) const;

  Wire* wire_;
  proto::SendScheduler* scheduler_;
  EventSink* events_;
  net::ConnectionId connection_;
  WireId wire_id_;
  const RequestInfo* request_;

  Counters counters_;
  std::size_t outbox_messages_ = 0;
  std::size_t outbox_walk_bytes_ = 0;
  bool is_holding_ = false;
  std::vector<OutgoingMessage> held_;
  bool said_paused_ = false;
};

}  // namespace dagferry::graphsync
