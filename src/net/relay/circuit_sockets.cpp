#include "net/relay/circuit_sockets.hpp"

#include "net/relay/messages.hpp"

namespace dagferry::net {

CircuitSockets::CircuitSockets(Host& host, Config config)
    : host_(&host),
      config_(std::move(config)),
      transport_(host, *this, std::move(config_.credentials)),
      hop_(host, hop_protocol),
      stop_(host, stop_protocol,
            {std::logical_not(), [this](StreamRef stream, Instant now) {
               stop_.read(stream, now, [this, stream](Result<ByteView> request, Instant at) {
                 if (request) answer_relay(stream, *request, at);
               });
             }}) {}

Result<Multiaddr> CircuitSockets::listen(const Multiaddr& address) {
  return fail(ErrorCode::invalid_argument, "cannot listen on {}; give the relay with --relay",
              address.to_string());
}

void CircuitSockets::connect(ConnectionId id, const Multiaddr& address) {
  circuits_[id] = {};
  config_.on_dialling(relay_of(address));
  host_->dial({relay_of(address)}, {.background = true},
              [this, id, target = address.peer.value_or(PeerId())](
                  const Result<ConnectionId>& relay, Instant now) {
                if (!circuits_.contains(id)) return;
                if (relay) return ask_relay(id, *relay, target, now);
                host_->handle_closed(id, fail("the relay failed", relay.error()).error(), now);
              });
}

void CircuitSockets::ask_relay(ConnectionId id, ConnectionId relay, const PeerId& target,
                               Instant now) {
  constexpr auto hop = RelayMessage::Kind::hop;
  const std::optional<StreamRef> stream = hop_.open(
      relay, RelayMessage{.type = RelayMessage::Type::connect, .peer = target}.encode(hop));
  if (!stream) return host_->handle_closed(id, {ErrorCode::unreachable, "the relay is gone"}, now);
  config_.on_circuit(relay, now);
  hop_.read(*stream, now, [this, id, stream = *stream](const Result<ByteView>& bytes, Instant at) {
    const auto answer = RelayMessage::read_answer(RelayMessage::Kind::hop, bytes);
    if (answer && circuits_.contains(id))
      return begin(id, stream, hop_, answer->limit != CircuitLimit(), at);
    hop_.reset(stream);
    if (!answer) host_->handle_closed(id, fail("the relay failed", answer.error()).error(), at);
  });
}

void CircuitSockets::answer_relay(StreamRef stream, ByteView request, Instant now) {
  using enum RelayMessage::Status;
  const auto answer = [&](RelayMessage::Status status) {
    stop_.send(stream, RelayMessage{.status = status}.encode(RelayMessage::Kind::stop));
    if (status != ok) stop_.close(stream);
  };
  const Result<RelayMessage> message = RelayMessage::decode(RelayMessage::Kind::stop, request);
  if (!message || message->type != RelayMessage::Type::connect) return answer(malformed);
  const Connection& relay = *host_->connection(stream.connection);
  if (relay.is_relayed() || !config_.is_reserved(relay.peer())) return answer(denied);
  const std::optional<ConnectionId> id =
      transport_.handle_accepted(circuit_through({relay.remote().components, relay.peer()}), now);
  answer(id ? ok : resource_limit);
  if (!id) return;
  begin(*id, stream, stop_, message->limit != CircuitLimit(), now);
  config_.on_circuit(stream.connection, now);
}

void CircuitSockets::begin(ConnectionId id, StreamRef stream, MessageProtocol& protocol,
                           bool is_limited, Instant now) {
  if (is_limited) host_->mark_limited(id);
  protocol.hand_over(stream, *this);
  host_->pin(stream.connection);
  circuits_[id] = {stream, &protocol};
  by_stream_[stream] = id;
  flush(id, now);
}

void CircuitSockets::close(ConnectionId id) {
  const auto closed = circuits_.extract(id);
  if (closed.empty() || !closed.mapped().stream) return;
  const StreamRef stream = *closed.mapped().stream;
  by_stream_.erase(stream);
  host_->unpin(stream.connection);
  // Closing waits for the unsent bytes, which a relay may never take.
  MessageProtocol& protocol = *closed.mapped().protocol;
  const bool can_finish = closed.mapped().unsent_bytes <= host_->send_credit(stream);
  can_finish ? protocol.close(stream) : protocol.reset(stream);
}

LinkStats CircuitSockets::acknowledgements(ConnectionId id) const {
  const Circuit& circuit = circuits_.at(id);
  return {circuit.sent_bytes, circuit.unsent_bytes};
}

void CircuitSockets::on_data(StreamRef stream, ByteView data, Instant now) {
  host_->release_credit(stream, data.size(), now);
  transport_.handle_bytes(by_stream_.at(stream), data, now);
}

void CircuitSockets::on_ended(StreamRef stream, Instant now) {
  host_->handle_closed(by_stream_.at(stream),
                       {ErrorCode::disconnected, "the peer or its relay closed the connection"},
                       now);
}

void CircuitSockets::on_failed(StreamRef stream, const Error& error, Instant now) {
  host_->handle_closed(by_stream_.at(stream),
                       {ErrorCode::disconnected, "the relay failed: " + error.message}, now);
}

void CircuitSockets::on_sent(StreamRef stream, std::size_t bytes, Instant now) {
  const ConnectionId id = by_stream_.at(stream);
  Circuit& circuit = circuits_.at(id);
  circuit.sent_bytes += bytes;
  circuit.unsent_bytes -= bytes;
  if (circuit.unsent_bytes == 0) transport_.handle_transmitted(id, now);
}

void CircuitSockets::flush(Instant now) {
  for (const ConnectionId id : transport_.take_active()) flush(id, now);
}

void CircuitSockets::flush(ConnectionId id, Instant now) {
  const auto found = circuits_.find(id);
  if (found == circuits_.end() || !found->second.stream || found->second.unsent_bytes > 0) return;
  const StreamRef stream = *found->second.stream;
  Bytes output;
  transport_.poll_transmit(id, output, now);
  if (output.empty()) return;
  found->second.unsent_bytes = output.size();
  host_->write(stream, SharedBytes(std::move(output)));
}

}  // namespace dagferry::net
