#include "proto/graphsync/response_queue.hpp"

namespace dagferry::graphsync {

void ResponseQueue::push(OutgoingMessage message, Instant now) {
  message.owner = request_->id;
  counters_.queued_bytes += message.frame.size;
  counters_.payload_bytes += message.payload_bytes;
  publish(message, Event::Kind::block_queued);
  if (is_holding_) return keep(std::move(message));
  message.reservation = scheduler_->reserve(request_->id, message.frame.size);
  send(std::move(message), false, now);
}

void ResponseQueue::push_status(Status status, const Extensions& extensions, Instant now) {
  OutgoingMessage message{.frame = ResponseWriter().finish(wire_id_, status, extensions),
                          .owner = request_->id,
                          .status = status};
  counters_.queued_bytes += message.frame.size;
  const Outbox* outbox = wire_->outbox(connection_);
  send(std::move(message), outbox != nullptr && !outbox->has_waiting(request_->id), now);
}

void ResponseQueue::send(OutgoingMessage message, bool urgent, Instant now) {
  said_paused_ = message.status == Status::paused;
  ++outbox_messages_;
  outbox_walk_bytes_ += message.reservation.bytes();
  wire_->send(connection_, std::move(message), urgent, now);
}

void ResponseQueue::leave_outbox(const OutgoingMessage& message) {
  --outbox_messages_;
  outbox_walk_bytes_ -= message.reservation.bytes();
  scheduler_->wake(request_->id);
}

void ResponseQueue::finish(OutgoingMessage message, const Error* error) {
  leave_outbox(message);
  if (error != nullptr) return give_up(message, *error);
  counters_.sent_bytes += message.frame.size;
  if (message.covered.loads > 0) counters_.covered = message.covered;
  publish(message, Event::Kind::block_sent);
}

void ResponseQueue::hold() {
  Outbox* outbox = wire_->outbox(connection_);
  if (is_holding_ || outbox == nullptr || !scheduler_->can_hold(request_->id, outbox_walk_bytes_))
    return;
  is_holding_ = true;
  for (OutgoingMessage& message : outbox->withdraw(request_->id, Outbox::Which::from_walk)) {
    // The status "paused" may have been on one of these.
    said_paused_ = false;
    leave_outbox(message);
    keep(std::move(message));
  }
}

void ResponseQueue::keep(OutgoingMessage message) {
  message.reservation = scheduler_->reserve_held(request_->id, message.frame.size);
  held_.push_back(std::move(message));
}

void ResponseQueue::release(Instant now) {
  is_holding_ = false;
  for (OutgoingMessage& message : std::exchange(held_, {})) {
    message.reservation = scheduler_->reserve(request_->id, message.frame.size);
    send(std::move(message), false, now);
  }
}

void ResponseQueue::drop_held(const Error& error) {
  for (const OutgoingMessage& message : std::exchange(held_, {})) give_up(message, error);
}

void ResponseQueue::drop_all(const Error& error) {
  if (Outbox* outbox = wire_->outbox(connection_)) {
    for (OutgoingMessage& message : outbox->withdraw(request_->id, Outbox::Which::all))
      finish(std::move(message), &error);
  }
  drop_held(error);
}

void ResponseQueue::give_up(const OutgoingMessage& message, const Error& error) {
  counters_.payload_bytes -= message.payload_bytes;
  publish(message, Event::Kind::block_failed, &error);
}

void ResponseQueue::publish(const OutgoingMessage& message, Event::Kind kind,
                            const Error* error) const {
  for (const BlockInfo& block : message.blocks) {
    Event event = make_event(kind);
    event.block = block;
    if (error != nullptr) event.error = *error;
    events_->publish(event);
  }
}

std::size_t ResponseQueue::count_held_bytes() const {
  std::size_t total = 0;
  for (const OutgoingMessage& message : held_) total += message.reservation.bytes();
  return total;
}

}  // namespace dagferry::graphsync
