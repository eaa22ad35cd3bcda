#include "proto/routing/dht_messenger.hpp"

#include "base/text.hpp"
#include "base/varint.hpp"

namespace dagferry::routing {

std::shared_ptr<DhtMessenger::Exchange> DhtMessenger::send(Provider peer, DhtMessage request,
                                                           std::function<void()> wake) {
  auto exchange = std::make_shared<Exchange>(std::move(peer), std::move(request), std::move(wake));
  waiting_.push_back(exchange);
  alarm_.ring();
  return exchange;
}

void DhtMessenger::advance(Instant now) {
  std::vector<net::StreamRef> overdue;
  for (const auto& [stream, state] : streams_) {
    if (state.deadline <= now) overdue.push_back(stream);
    if (state.deadline > now) alarm_.set(state.deadline);
  }
  for (const net::StreamRef stream : overdue) {
    host_->reset_stream(stream);
    finish(stream, fail(ErrorCode::timeout, "no reply within {}", format_duration(reply_timeout)));
  }
  for (; !waiting_.empty() && dial_count_ + streams_.size() < exchanges_max; waiting_.pop_front()) {
    const std::shared_ptr<Exchange> exchange = waiting_.front().lock();
    if (!exchange) continue;
    exchange->started_at = now;
    exchange->wake();
    dial(exchange);
  }
}

void DhtMessenger::dial(const std::shared_ptr<Exchange>& exchange) {
  std::vector<net::Multiaddr> addresses = exchange->peer.addresses;
  for (net::Multiaddr& address : addresses) address.peer = exchange->peer.peer;
  ++dial_count_;
  host_->dial(
      std::move(addresses), {.public_only = exchange->peer.public_only, .background = true},
      [this, weak = std::weak_ptr(exchange)](Result<net::ConnectionId> dialled, Instant now) {
        --dial_count_;
        alarm_.ring();
        const std::shared_ptr<Exchange> wanted = weak.lock();
        if (!wanted) return;
        const Result<void> opened =
            dialled ? open(wanted, *dialled, now) : std::unexpected(dialled.error());
        if (opened) return;
        wanted->reply = std::unexpected(opened.error());
        wanted->wake();
      });
}

Result<void> DhtMessenger::open(const std::shared_ptr<Exchange>& exchange,
                                net::ConnectionId connection, Instant now) {
  const std::optional<net::StreamRef> stream = host_->open_stream(connection, *this);
  if (!stream) return fail(ErrorCode::disconnected, "the connection is gone");
  streams_[*stream] = {exchange, now + reply_timeout};
  host_->write(*stream, SharedBytes(exchange->request.encode()));
  // Go does not acknowledge a provider, but it ends the stream once it has read to our end.
  if (exchange->request.type == DhtMessage::Type::add_provider) host_->close_stream(*stream);
  return {};
}

void DhtMessenger::on_data(net::StreamRef stream, ByteView data, Instant /*now*/) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return host_->reset_stream(stream);
  Bytes& received = found->second.received;
  append(received, take(data, reply_bytes_max - received.size()));
  ByteView message = received;
  const std::optional<std::uint64_t> size = read_varint(message);
  if (!size && received.size() < varint_bytes_max) return;
  const bool is_whole = size && *size <= message.size();
  if (size && !is_whole && received.size() < reply_bytes_max) return;
  if (is_whole) {
    host_->close_stream(stream);
  } else {
    host_->reset_stream(stream);
  }
  finish(stream, size ? DhtMessage::decode(take(message, *size), !is_whole)
                      : fail(ErrorCode::protocol, "a message has a malformed length"));
}

void DhtMessenger::on_ended(net::StreamRef stream, Instant /*now*/) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return;
  const std::shared_ptr<Exchange> exchange = found->second.exchange.lock();
  if (exchange && exchange->request.type == DhtMessage::Type::add_provider)
    return finish(stream, DhtMessage());
  host_->reset_stream(stream);
  finish(stream, fail(ErrorCode::protocol, "the peer closed the stream without a reply"));
}

void DhtMessenger::on_failed(net::StreamRef stream, const Error& error, Instant /*now*/) {
  finish(stream, std::unexpected(error));
}

void DhtMessenger::finish(net::StreamRef stream, Result<DhtMessage> reply) {
  const auto ended = streams_.extract(stream);
  if (ended.empty()) return;
  alarm_.ring();
  const std::shared_ptr<Exchange> exchange = ended.mapped().exchange.lock();
  if (!exchange) return;
  exchange->reply = std::move(reply);
  exchange->wake();
}

}  // namespace dagferry::routing
