#include "net/connection.hpp"

#include "base/text.hpp"

namespace dagferry::net {

Connection::Connection(ConnectionId id, Multiaddr remote, std::unique_ptr<Session> session,
                       const std::vector<Protocol*>& protocols, Instant now)
    : id_(id),
      remote_(std::move(remote)),
      session_(std::move(session)),
      protocols_(&protocols),
      handshake_deadline_(now + handshake_timeout),
      now_(now) {}

Session::Listener& Connection::listener_at(Instant now) {
  now_ = now;
  return *this;
}

Result<void> Connection::handle_timeout(Instant now) {
  now_ = now;
  if (!established()) {
    if (now < handshake_deadline_) return {};
    return fail(ErrorCode::unreachable, "no handshake within {}",
                format_duration(handshake_timeout));
  }
  std::vector<StreamId> overdue;
  for (const auto& [id, stream] : streams_) {
    if (stream.deadline <= now) overdue.push_back(id);
  }
  for (const StreamId id : overdue) {
    fail_stream(id, make_error(ErrorCode::timeout, "the peer left a stream unanswered"));
  }
  return session_->handle_timeout(now);
}

Instant Connection::poll_timeout() const {
  if (!established()) return handshake_deadline_;
  Instant earliest = session_->poll_timeout();
  for (const auto& [id, stream] : streams_) earliest = std::min(earliest, stream.deadline);
  return earliest;
}

void Connection::close(const Error& error, Instant now) {
  session_->close();
  for (const auto& [id, stream] : std::exchange(streams_, {})) {
    if (stream.protocol != nullptr) stream.protocol->on_failed({id_, id}, error, now);
  }
}

// The protocol's bytes follow our proposal at once, which saves a round trip.
StreamId Connection::open_stream(Protocol& protocol) {
  const StreamId id = session_->open_stream();
  Stream& stream = streams_[id];
  stream.protocol = &protocol;
  send_negotiation(id, stream,
                   stream.negotiation.emplace(Multistream::Role::opener,
                                              std::vector{std::string(protocol.name())}));
  return id;
}

void Connection::write(StreamId id, SharedBytes data) {
  Stream* stream = find(id);
  if (stream == nullptr || stream->closed) return;
  stream->unsent += data.size();
  session_->write(id, std::move(data));
}

void Connection::close_stream(StreamId id) {
  session_->close_stream(id);
  if (Stream* stream = find(id)) stream->closed = true;
  release_if_closed(id);
}

void Connection::reset_stream(StreamId id) {
  session_->reset_stream(id);
  streams_.erase(id);
}

void Connection::on_stream_opened(StreamId id) {
  std::vector<std::string> names;
  for (const Protocol* protocol : *protocols_) {
    if (protocol->is_offered(is_limited_)) names.emplace_back(protocol->name());
  }
  Stream& stream = streams_[id];
  stream.deadline = now_ + negotiation_timeout;
  send_negotiation(id, stream,
                   stream.negotiation.emplace(Multistream::Role::accepter, std::move(names)));
}

void Connection::on_stream_data(StreamId id, ByteView data) {
  Stream* stream = find(id);
  if (stream == nullptr || stream->is_refused) return;
  if (auto negotiated = negotiate(id, *stream, data); !negotiated) {
    stream->is_refused = stream->protocol == nullptr && stream->negotiation->has_refused();
    if (!stream->is_refused) return fail_stream(id, negotiated.error());
    return send_negotiation(id, *stream, *stream->negotiation);
  }
  // The protocol may have reset the stream on accepting it.
  stream = find(id);
  if (stream != nullptr && !data.empty()) stream->protocol->on_data({id_, id}, data, now_);
}

Result<void> Connection::negotiate(StreamId id, Stream& stream, ByteView& data) {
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

void Connection::send_negotiation(StreamId id, Stream& stream, Multistream& negotiation) {
  SharedBytes output(negotiation.take_output());
  stream.overhead_unsent += output.size();
  session_->write(id, std::move(output));
}

void Connection::on_stream_ended(StreamId id) {
  Stream* stream = find(id);
  if (stream == nullptr) return;
  if (stream->negotiation) {
    return fail_stream(id, make_error(ErrorCode::protocol, "the peer closed a stream unanswered"));
  }
  stream->ended = true;
  stream->protocol->on_ended({id_, id}, now_);
  release_if_closed(id);
}

void Connection::on_stream_reset(StreamId id, std::uint32_t code) {
  // Go refuses a proposal, and then chokes on the bytes behind it. On QUIC, its reset overtakes the
  // refusal.
  constexpr std::uint32_t code_negotiation_failed = 0x1001;
  const Stream* stream = find(id);
  if (code == code_negotiation_failed && stream != nullptr && stream->negotiation &&
      stream->protocol != nullptr) {
    return fail_stream(id, make_error(ErrorCode::unsupported, "the peer does not speak {}",
                                      stream->protocol->name()));
  }
  Error error = make_error(ErrorCode::disconnected, "the peer reset the stream");
  if (code != 0) error.message += fmt::format(" with code {:#x}", code);
  fail_stream(id, error);
}

void Connection::on_stream_sent(StreamId id, std::size_t bytes) {
  Stream* stream = find(id);
  if (stream == nullptr) return;
  const std::size_t overhead = std::min(bytes, stream->overhead_unsent);
  stream->overhead_unsent -= overhead;
  stream->unsent -= bytes - overhead;
  if (bytes > overhead) stream->protocol->on_sent({id_, id}, bytes - overhead, now_);
  release_if_closed(id);
}

MutableBytes Connection::room_for(StreamId id) {
  const Stream* stream = find(id);
  if (stream == nullptr || stream->negotiation || stream->ended) return {};
  return stream->protocol->room_for({id_, id});
}

void Connection::fail_stream(StreamId id, const Error& error) {
  const Stream* stream = find(id);
  Protocol* protocol = stream != nullptr ? stream->protocol : nullptr;
  reset_stream(id);
  if (protocol != nullptr) protocol->on_failed({id_, id}, error, now_);
}

// Forgets a stream that both sides have closed. If only we have, the peer gets a deadline.
void Connection::release_if_closed(StreamId id) {
  Stream* stream = find(id);
  if (stream == nullptr || !stream->closed || stream->unsent > 0) return;
  if (stream->ended) {
    streams_.erase(id);
  } else if (stream->deadline == never) {
    // The keep-alive makes sure that `now_` is recent.
    stream->deadline = now_ + keepalive_interval + closing_timeout;
  }
}

Connection::Stream* Connection::find(StreamId id) {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : &found->second;
}

}  // namespace dagferry::net
