#include "proto/datatransfer/messenger.hpp"

#include "base/limits.hpp"

namespace dagferry::datatransfer {
namespace {

// Well under the streams that a peer lets us open.
constexpr std::size_t messages_in_flight_max = 16;
constexpr std::size_t messages_waiting_max = 4096;
constexpr Duration read_timeout = std::chrono::seconds(30);

}  // namespace

void Messenger::send(net::ConnectionId connection, const TransferId& transfer,
                     const Message& message, Callback callback) {
  PendingMessage pending{transfer, message.encode(), std::move(callback)};
  if (host_->connection(connection) == nullptr) {
    return report(pending, fail(ErrorCode::disconnected, "the connection to the peer is gone"));
  }
  Queue& queue = queues_[connection];
  if (queue.waiting.size() == messages_waiting_max) {
    return report(pending, fail(ErrorCode::busy, "the peer does not take our messages"));
  }
  queue.waiting.push_back(std::move(pending));
  feed(connection);
}

void Messenger::feed(net::ConnectionId connection) {
  Queue& queue = queues_.at(connection);
  const auto may_go = [&queue](const PendingMessage& pending) {
    return std::ranges::none_of(
        queue.in_flight, [&](const auto& one) { return one.second.transfer == pending.transfer; });
  };
  while (queue.in_flight.size() < messages_in_flight_max) {
    const auto next = std::ranges::find_if(queue.waiting, may_go);
    if (next == queue.waiting.end()) break;
    const auto stream = host_->open_stream(connection, *this);
    // The connection is gone, and we are about to hear of it.
    if (!stream) break;
    // Go reads up to the end of the stream before it looks at the message.
    host_->write(*stream, SharedBytes(std::move(next->bytes)));
    host_->close_stream(*stream);
    queue.in_flight[stream->id] = std::move(*next);
    queue.waiting.erase(next);
  }
  if (queue.waiting.empty() && queue.in_flight.empty()) queues_.erase(connection);
}

void Messenger::finish(net::StreamRef stream, const Result<void>& result) {
  const auto queue = queues_.find(stream.connection);
  if (queue == queues_.end()) return;
  auto pending = queue->second.in_flight.extract(stream.id);
  if (!pending.empty()) report(pending.mapped(), result);
  feed(stream.connection);
}

void Messenger::report(PendingMessage& pending, Result<void> result) {
  if (pending.callback)
    events_.emplace_back(Delivered{std::move(pending.callback), std::move(result)});
}

std::optional<Messenger::Event> Messenger::poll() {
  if (events_.empty()) return std::nullopt;
  Event next = std::move(events_.front());
  events_.pop_front();
  return next;
}

std::optional<Bytes> Messenger::take_inbound(net::StreamRef stream) {
  deadlines_.set(stream, never);
  auto taken = inbound_.extract(stream);
  return taken ? std::optional(std::move(taken.mapped())) : std::nullopt;
}

void Messenger::handle_timeout(Instant now) {
  while (const auto stream = deadlines_.pop_due(now)) {
    inbound_.erase(*stream);
    host_->reset_stream(*stream);
  }
}

void Messenger::on_accepted(net::StreamRef stream, Instant now) {
  inbound_[stream] = {};
  deadlines_.set(stream, now + read_timeout);
}

// The first window is larger than any message, so no credit need be returned.
void Messenger::on_data(net::StreamRef stream, ByteView data, Instant now) {
  const auto found = inbound_.find(stream);
  if (found != inbound_.end() &&
      found->second.size() + data.size() <= limits::channel_message_bytes)
    return append(found->second, data);
  host_->reset_stream(stream);
  on_failed(stream, make_error(ErrorCode::protocol, "the peer wrote to our own stream"), now);
}

void Messenger::on_ended(net::StreamRef stream, Instant /*now*/) {
  const std::optional<Bytes> bytes = take_inbound(stream);
  if (!bytes) return finish(stream, {});
  // Go probes a peer with an empty stream.
  if (bytes->empty()) return host_->close_stream(stream);
  auto message = Message::decode(*bytes);
  if (!message) return host_->reset_stream(stream);
  host_->close_stream(stream);
  events_.emplace_back(Received{stream.connection, host_->connection(stream.connection)->peer(),
                                *std::move(message)});
}

// Nothing obliges a peer to close its side, so silence after the write is no failure.
void Messenger::on_failed(net::StreamRef stream, const Error& error, Instant /*now*/) {
  if (take_inbound(stream)) return;
  finish(stream, error.code == ErrorCode::timeout ? Result<void>() : std::unexpected(error));
}

void Messenger::on_disconnected(net::ConnectionId connection, const Error& error, Instant /*now*/) {
  if (auto queue = queues_.extract(connection); !queue.empty()) {
    for (PendingMessage& pending : queue.mapped().waiting) report(pending, std::unexpected(error));
  }
  events_.emplace_back(Disconnected{connection, error});
}

}  // namespace dagferry::datatransfer
