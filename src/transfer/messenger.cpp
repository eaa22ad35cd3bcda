#include "transfer/messenger.hpp"

#include "base/limits.hpp"

namespace dagferry::transfer {
namespace {

// Well under the streams that a peer lets us open.
constexpr std::size_t letters_in_flight_max = 16;
constexpr std::size_t letters_waiting_max = 4096;
constexpr Duration read_timeout = std::chrono::seconds(30);

}  // namespace

void Messenger::send(net::ConnectionId connection, const TransferId& transfer,
                     const Message& message, Callback callback) {
  Letter letter{transfer, message.encode(), std::move(callback)};
  if (host_->connection(connection) == nullptr) {
    return report(letter, fail(ErrorCode::disconnected, "the connection to the peer is gone"));
  }
  Line& line = lines_[connection];
  if (line.waiting.size() == letters_waiting_max) {
    return report(letter, fail(ErrorCode::busy, "the peer does not take our messages"));
  }
  line.waiting.push_back(std::move(letter));
  feed(connection);
}

void Messenger::feed(net::ConnectionId connection) {
  Line& line = lines_.at(connection);
  const auto may_go = [&line](const Letter& letter) {
    return std::ranges::none_of(
        line.in_flight, [&](const auto& one) { return one.second.transfer == letter.transfer; });
  };
  while (line.in_flight.size() < letters_in_flight_max) {
    const auto next = std::ranges::find_if(line.waiting, may_go);
    if (next == line.waiting.end()) break;
    const auto stream = host_->open_stream(connection, *this);
    // The connection is gone, and we are about to hear of it.
    if (!stream) break;
    // Go reads up to the end of the stream before it looks at the message.
    host_->write(*stream, SharedBytes(std::move(next->bytes)));
    host_->close_stream(*stream);
    line.in_flight[stream->id] = std::move(*next);
    line.waiting.erase(next);
  }
  if (line.waiting.empty() && line.in_flight.empty()) lines_.erase(connection);
}

void Messenger::finish(net::StreamRef stream, const Result<void>& result) {
  const auto line = lines_.find(stream.connection);
  if (line == lines_.end()) return;
  auto letter = line->second.in_flight.extract(stream.id);
  if (!letter.empty()) report(letter.mapped(), result);
  feed(stream.connection);
}

void Messenger::report(Letter& letter, Result<void> result) {
  if (letter.callback) news_.emplace_back(Delivered{std::move(letter.callback), std::move(result)});
}

std::optional<Messenger::News> Messenger::poll() {
  if (news_.empty()) return std::nullopt;
  News next = std::move(news_.front());
  news_.pop_front();
  return next;
}

std::optional<Bytes> Messenger::take_inbound(net::StreamRef stream) {
  auto taken = inbound_.extract(stream);
  if (taken.empty()) return std::nullopt;
  overdue_at_.erase({taken.mapped().overdue_at, stream});
  return std::move(taken.mapped().bytes);
}

void Messenger::handle_timeout(Instant now) {
  while (poll_timeout() <= now) {
    const net::StreamRef stream = overdue_at_.begin()->second;
    take_inbound(stream);
    host_->reset_stream(stream);
  }
}

void Messenger::on_accepted(net::StreamRef stream, Instant now) {
  inbound_[stream].overdue_at = now + read_timeout;
  overdue_at_.emplace(now + read_timeout, stream);
}

// The first window is larger than any message, so no credit need be returned.
void Messenger::on_data(net::StreamRef stream, ByteView data, Instant now) {
  const auto found = inbound_.find(stream);
  if (found != inbound_.end() &&
      found->second.bytes.size() + data.size() <= limits::channel_message_bytes) {
    return append(found->second.bytes, data);
  }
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
  news_.emplace_back(Received{stream.connection, host_->connection(stream.connection)->peer(),
                              *std::move(message)});
}

// Nothing obliges a peer to close its side, so silence after the write is no failure.
void Messenger::on_failed(net::StreamRef stream, const Error& error, Instant /*now*/) {
  if (take_inbound(stream)) return;
  finish(stream, error.code == ErrorCode::timeout ? Result<void>() : std::unexpected(error));
}

void Messenger::on_disconnected(net::ConnectionId connection, const Error& error, Instant /*now*/) {
  if (auto line = lines_.extract(connection); !line.empty()) {
    for (Letter& letter : line.mapped().waiting) report(letter, std::unexpected(error));
  }
  news_.emplace_back(Disconnected{connection, error});
}

}  // namespace dagferry::transfer
