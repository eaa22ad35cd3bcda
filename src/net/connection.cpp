#include "net/connection.hpp"

#include "base/text.hpp"

namespace dagferry::net {
namespace {

// Large enough to make a system call worth while, small enough to stay in the processor's cache.
constexpr std::size_t transmit_bytes = 480 << 10;

}  // namespace

Connection::Connection(ConnectionId id, Multiaddr remote, Link link,
                       const std::vector<Protocol*>& protocols, std::size_t inbound_streams_max,
                       Instant now)
    : id_(id),
      remote_(std::move(remote)),
      link_(std::move(link)),
      protocols_(&protocols),
      inbound_streams_max_(inbound_streams_max),
      handshake_deadline_(now + handshake_timeout),
      now_(now) {}

Result<void> Connection::handle_bytes(ByteView input, Instant now) {
  now_ = now;
  if (session_) session_->handle_sign_of_life(now);
  while (true) {
    const std::size_t offered = input.size();
    const ByteView plaintext = TRY(link_.open(input, room_for_payload()));
    unopened_bytes_ = plaintext.empty() && session_ ? unopened_bytes_ + offered : 0;
    if (!session_ && link_.established())
      session_ = std::make_unique<Yamux>(link_.side(), inbound_streams_max_, now);
    if (plaintext.empty()) return {};
    TRY(session_->handle_bytes(plaintext, now, *this));
  }
}

// No more than the frame has left, so that all of what is put there is the stream's own.
MutableBytes Connection::room_for_payload() {
  if (!session_) return {};
  const auto [id, size] = session_->payload_due();
  const Stream* stream = find(id);
  if (stream == nullptr || stream->negotiation || stream->ended) return {};
  const MutableBytes room = stream->protocol->room_for({id_, id});
  return room.first(std::min(room.size(), size));
}

Result<void> Connection::handle_timeout(Instant now) {
  now_ = now;
  if (!session_) {
    if (now < handshake_deadline_) return {};
    return fail(ErrorCode::unreachable, "no handshake within {}",
                format_duration(handshake_timeout));
  }
  std::vector<Yamux::StreamId> overdue;
  for (const auto& [id, stream] : streams_) {
    if (stream.deadline <= now) overdue.push_back(id);
  }
  for (const Yamux::StreamId id : overdue) {
    fail_stream(id, make_error(ErrorCode::timeout, "the peer left a stream unanswered"));
  }
  return session_->handle_timeout(now);
}

Instant Connection::poll_timeout() const {
  if (!session_) return handshake_deadline_;
  Instant earliest = session_->poll_timeout();
  for (const auto& [id, stream] : streams_) earliest = std::min(earliest, stream.deadline);
  return earliest;
}

Result<void> Connection::poll_transmit(Bytes& out) {
  TRY(link_.flush(out));
  if (session_) {
    const Yamux::Output frames = session_->poll_transmit(transmit_bytes);
    TRY(link_.seal(frames.pieces, out));
    std::ranges::copy(frames.sent, std::back_inserter(in_socket_buffer_));
  }
  return {};
}

void Connection::handle_transmitted(Instant now) {
  now_ = now;
  for (const auto [id, bytes] : std::exchange(in_socket_buffer_, {})) {
    Stream* stream = find(id);
    if (stream == nullptr) continue;
    const std::size_t overhead = std::min(bytes, stream->overhead_unsent);
    stream->overhead_unsent -= overhead;
    stream->unsent -= bytes - overhead;
    if (bytes > overhead) stream->protocol->on_sent({id_, id}, bytes - overhead, now);
    settle(id);
  }
}

void Connection::fail_streams(const Error& error, Instant now) {
  for (const auto& [id, stream] : std::exchange(streams_, {})) {
    if (stream.protocol != nullptr) stream.protocol->on_failed({id_, id}, error, now);
  }
}

// The protocol's bytes follow our proposal at once, which saves a round trip.
Yamux::StreamId Connection::open_stream(Protocol& protocol) {
  const Yamux::StreamId id = session_->open();
  Stream& stream = streams_[id];
  stream.protocol = &protocol;
  send_negotiation(id, stream,
                   stream.negotiation.emplace(Multistream::Role::opener,
                                              std::vector{std::string(protocol.name())}));
  return id;
}

void Connection::write(Yamux::StreamId id, SharedBytes data) {
  Stream* stream = find(id);
  if (stream == nullptr || stream->closed) return;
  stream->unsent += data.size();
  session_->write(id, std::move(data));
}

void Connection::close_stream(Yamux::StreamId id) {
  session_->close(id);
  if (Stream* stream = find(id)) stream->closed = true;
  settle(id);
}

void Connection::reset_stream(Yamux::StreamId id) {
  session_->reset(id);
  streams_.erase(id);
}

void Connection::on_stream_opened(Yamux::StreamId id) {
  std::vector<std::string> names;
  for (const Protocol* protocol : *protocols_) names.emplace_back(protocol->name());
  Stream& stream = streams_[id];
  stream.deadline = now_ + negotiation_timeout;
  send_negotiation(id, stream,
                   stream.negotiation.emplace(Multistream::Role::accepter, std::move(names)));
}

void Connection::on_stream_data(Yamux::StreamId id, ByteView data) {
  Stream* stream = find(id);
  if (stream == nullptr) return;
  if (auto negotiated = negotiate(id, *stream, data); !negotiated) {
    return fail_stream(id, negotiated.error());
  }
  // The protocol may have reset the stream on accepting it.
  stream = find(id);
  if (stream != nullptr && !data.empty()) stream->protocol->on_data({id_, id}, data, now_);
}

Result<void> Connection::negotiate(Yamux::StreamId id, Stream& stream, ByteView& data) {
  if (!stream.negotiation) return {};
  Multistream& negotiation = *stream.negotiation;
  const std::size_t before = data.size();
  TRY(negotiation.handle_bytes(data));
  session_->release_credit(id, before - data.size(), now_);
  send_negotiation(id, stream, negotiation);
  if (negotiation.agreed().empty()) return {};

  const auto chosen = std::ranges::find(*protocols_, negotiation.agreed(), &Protocol::name);
  stream.negotiation.reset();
  if (stream.protocol != nullptr) return {};
  stream.deadline = never;
  stream.protocol = *chosen;
  stream.protocol->on_accepted({id_, id}, now_);
  return {};
}

void Connection::send_negotiation(Yamux::StreamId id, Stream& stream, Multistream& negotiation) {
  SharedBytes output(negotiation.take_output());
  stream.overhead_unsent += output.size();
  session_->write(id, std::move(output));
}

void Connection::on_stream_ended(Yamux::StreamId id) {
  Stream* stream = find(id);
  if (stream == nullptr) return;
  if (stream->negotiation) {
    return fail_stream(id, make_error(ErrorCode::protocol, "the peer closed a stream unanswered"));
  }
  stream->ended = true;
  stream->protocol->on_ended({id_, id}, now_);
  settle(id);
}

void Connection::on_stream_reset(Yamux::StreamId id, std::uint32_t code) {
  Error error = make_error(ErrorCode::disconnected, "the peer reset the stream");
  if (code != 0) error.message += fmt::format(" with code {:#x}", code);
  fail_stream(id, error);
}

void Connection::fail_stream(Yamux::StreamId id, const Error& error) {
  const Stream* stream = find(id);
  Protocol* protocol = stream != nullptr ? stream->protocol : nullptr;
  reset_stream(id);
  if (protocol != nullptr) protocol->on_failed({id_, id}, error, now_);
}

void Connection::settle(Yamux::StreamId id) {
  Stream* stream = find(id);
  if (stream == nullptr || !stream->closed || stream->unsent > 0) return;
  if (stream->ended) {
    streams_.erase(id);
  } else if (stream->deadline == never) {
    // The keep-alive makes sure that `now_` is recent.
    stream->deadline = now_ + Yamux::keep_alive + closing_timeout;
  }
}

Connection::Stream* Connection::find(Yamux::StreamId id) {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : &found->second;
}

}  // namespace dagferry::net
