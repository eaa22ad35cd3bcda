#include "net/relay/message_protocol.hpp"

#include "base/text.hpp"
#include "base/varint.hpp"

namespace dagferry::net {

MessageProtocol::MessageProtocol(Host& host, std::string_view name, Handlers handlers)
    : host_(&host), name_(name), handlers_(std::move(handlers)) {
  host.add_protocol(*this);
}

std::optional<StreamRef> MessageProtocol::open(ConnectionId connection, const Bytes& message) {
  const std::optional<StreamRef> stream = host_->open_stream(connection, *this);
  if (stream) send(*stream, message);
  return stream;
}

void MessageProtocol::send(StreamRef stream, const Bytes& message) {
  Bytes framed = length_prefixed(message);
  streams_[stream].unsent += framed.size();
  host_->write(stream, SharedBytes(std::move(framed)));
}

void MessageProtocol::read(StreamRef stream, Instant now, Reader reader) {
  streams_[stream].reader = std::move(reader);
  deadlines_.set(stream, now + timeout);
  alarm_.set(now + timeout);
}

void MessageProtocol::hand_over(StreamRef stream, Successor& successor) {
  streams_[stream].successor = &successor;
  streams_[stream].reader = nullptr;
  deadlines_.set(stream, never);
}

void MessageProtocol::close(StreamRef stream) {
  streams_.erase(stream);
  deadlines_.set(stream, never);
  host_->close_stream(stream);
}

void MessageProtocol::reset(StreamRef stream) {
  streams_.erase(stream);
  deadlines_.set(stream, never);
  host_->reset_stream(stream);
}

void MessageProtocol::on_data(StreamRef stream, ByteView data, Instant now) {
  while (!data.empty()) {
    const auto found = streams_.find(stream);
    if (found == streams_.end()) return reset(stream);
    Stream& state = found->second;
    if (state.successor != nullptr) return state.successor->on_data(stream, data, now);
    const std::size_t offered = data.size();
    const Result<std::optional<SharedBytes>> message = state.frames.read(data);
    if (!message) return on_failed(stream, message.error(), now);
    if (!state.reader) return reset(stream);
    host_->release_credit(stream, offered - data.size(), now);
    if (!*message) return;
    deadlines_.set(stream, never);
    std::exchange(state.reader, nullptr)((*message)->view(), now);
  }
}

void MessageProtocol::on_ended(StreamRef stream, Instant now) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return;
  if (found->second.successor != nullptr) return found->second.successor->on_ended(stream, now);
  on_failed(stream, {ErrorCode::protocol, "it closed the stream without an answer"}, now);
}

void MessageProtocol::on_failed(StreamRef stream, const Error& error, Instant now) {
  auto failed = streams_.extract(stream);
  reset(stream);
  if (failed.empty()) return;
  Stream& state = failed.mapped();
  if (state.successor != nullptr) state.successor->on_failed(stream, error, now);
  if (state.reader) state.reader(std::unexpected(error), now);
}

void MessageProtocol::on_sent(StreamRef stream, std::size_t bytes, Instant now) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return;
  Stream& state = found->second;
  const std::size_t own = std::min(bytes, state.unsent);
  state.unsent -= own;
  if (bytes > own && state.successor != nullptr) state.successor->on_sent(stream, bytes - own, now);
}

void MessageProtocol::expire(Instant now) {
  while (const std::optional<StreamRef> stream = deadlines_.pop_due(now)) {
    on_failed(*stream,
              make_error(ErrorCode::timeout, "no answer within {}", format_duration(timeout)), now);
  }
  alarm_.set(deadlines_.next());
}

}  // namespace dagferry::net
