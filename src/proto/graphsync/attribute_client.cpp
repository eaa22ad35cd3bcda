#include "proto/graphsync/attribute_client.hpp"

#include "base/text.hpp"

namespace dagferry::graphsync {
namespace {

// A quarter of what a peer lets us have open on one connection.
constexpr std::size_t attribute_streams_max = 16;

}  // namespace

void AttributeClient::open(Listener& listener, net::ConnectionId connection,
                           const AttributeRequest& request, Instant now) {
  start(queries_.emplace_back(&listener, connection, request.encode()), now);
}

void AttributeClient::start(Query& query, Instant now) {
  const auto count = stream_counts_.find(query.connection);
  if (count != stream_counts_.end() && count->second == attribute_streams_max) return;
  query.stream = host_->open_stream(query.connection, *this);
  if (!query.stream) return;
  ++stream_counts_[query.connection];
  query.deadline = now + attribute_stream_timeout;
  check_at_ = std::min(check_at_, query.deadline);
  host_->write(*query.stream, SharedBytes(std::move(query.request)));
}

AttributeClient::Query* AttributeClient::find(net::StreamRef stream) {
  const auto found = std::ranges::find(queries_, stream, &Query::stream);
  return found == queries_.end() ? nullptr : &*found;
}

std::optional<net::StreamRef> AttributeClient::stream_of(const Listener& listener) const {
  const auto found = std::ranges::find(queries_, &listener, &Query::listener);
  return found == queries_.end() ? std::nullopt : found->stream;
}

void AttributeClient::send_choices(const Listener& listener, std::span<const LinkChoice> choices) {
  Bytes bytes;
  for (const LinkChoice choice : choices) bytes.push_back(std::to_underlying(choice));
  if (const auto stream = stream_of(listener)) host_->write(*stream, SharedBytes(std::move(bytes)));
}

void AttributeClient::release_credit(const Listener& listener, std::size_t bytes, Instant now) {
  if (const auto stream = stream_of(listener)) host_->release_credit(*stream, bytes, now);
}

void AttributeClient::close(const Listener& listener) {
  const auto stream = stream_of(listener);
  std::erase_if(queries_, [&](const Query& query) { return query.listener == &listener; });
  if (!stream) return;
  host_->reset_stream(*stream);
  std::size_t& count = stream_counts_.at(stream->connection);
  if (count == attribute_streams_max) check_at_ = Instant::min();
  if (--count == 0) stream_counts_.erase(stream->connection);
}

void AttributeClient::on_data(net::StreamRef stream, ByteView data, Instant now) {
  Query* query = find(stream);
  if (query == nullptr) return;
  query->deadline = now + attribute_stream_timeout;
  Listener& listener = *query->listener;
  const AttributeStatus status = std::exchange(query->is_answered, true)
                                     ? AttributeStatus::found
                                     : AttributeStatus{take(data, 1).front()};
  if (status == AttributeStatus::found) return listener.on_attribute_bytes(data);
  if (status > AttributeStatus::refused)
    return on_failed(stream, {ErrorCode::protocol, "the answer is malformed"}, now);
  close(listener);
  listener.on_attribute_denial(status);
}

// It is the receiver who ends the stream.
void AttributeClient::on_ended(net::StreamRef stream, Instant now) {
  on_failed(stream, {ErrorCode::disconnected, "the peer closed the stream"}, now);
}

void AttributeClient::on_failed(net::StreamRef stream, const Error& error, Instant now) {
  const Query* query = find(stream);
  if (query == nullptr) return;
  Listener& listener = *query->listener;
  close(listener);
  if (error.code == ErrorCode::unsupported) {
    listener.on_attribute_denial(AttributeStatus::none);
  } else if (host_->connection(stream.connection) != nullptr) {
    listener.on_attribute_failure(error, now);
  }
}

void AttributeClient::handle_timeout(Instant now) {
  if (now < check_at_) return;
  check_at_ = now + attribute_stream_timeout;
  std::vector<net::StreamRef> overdue;
  for (Query& query : queries_) {
    if (!query.stream) {
      start(query, now);
    } else if (query.deadline <= now) {
      overdue.push_back(*query.stream);
    } else {
      check_at_ = std::min(check_at_, query.deadline);
    }
  }
  const Error error = make_error(ErrorCode::timeout, "the peer sent nothing for {}",
                                 format_duration(attribute_stream_timeout));
  for (const net::StreamRef stream : overdue) on_failed(stream, error, now);
}

}  // namespace dagferry::graphsync
