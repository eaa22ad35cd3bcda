#include "proto/graphsync/attribute_client.hpp"

#include "base/text.hpp"
#include "proto/graphsync/requester.hpp"

namespace dagferry::graphsync {
namespace {

// A quarter of what a peer lets us have open on one connection.
constexpr std::size_t attribute_streams_max = 16;

}  // namespace

void AttributeClient::start(Query& query, Instant now) {
  const auto count = stream_counts_.find(query.connection);
  if (query.stream || (count != stream_counts_.end() && count->second == attribute_streams_max))
    return;
  query.stream = host_->open_stream(query.connection, *this);
  if (!query.stream) return;
  ++stream_counts_[query.connection];
  deadlines_.set(*query.stream, now + attribute_stream_timeout);
  host_->write(*query.stream, SharedBytes(std::move(query.message)));
}

AttributeClient::Query* AttributeClient::find(RequestId owner) {
  const auto found = queries_.find(owner);
  return found == queries_.end() ? nullptr : &found->second;
}

AttributeClient::Queries::iterator AttributeClient::find(net::StreamRef stream) {
  return std::ranges::find(queries_, stream, [](const auto& one) { return one.second.stream; });
}

void AttributeClient::send_choices(RequestId owner, std::span<const LinkChoice> choices) {
  Bytes bytes;
  for (const LinkChoice choice : choices) bytes.push_back(std::to_underlying(choice));
  if (const Query* query = find(owner); query != nullptr && query->stream)
    host_->write(*query->stream, SharedBytes(std::move(bytes)));
}

void AttributeClient::return_credit(RequestId owner, Instant now) {
  Query* query = find(owner);
  if (query == nullptr || query->credit_owed == query->unused->used) return;
  host_->release_credit(*query->stream, query->credit_owed - query->unused->used, now);
  query->credit_owed = query->unused->used;
}

void AttributeClient::close(RequestId owner) {
  const auto closed = queries_.extract(owner);
  if (!closed || !closed.mapped().stream) return;
  const net::StreamRef stream = *closed.mapped().stream;
  host_->reset_stream(stream);
  deadlines_.set(stream, never);
  std::size_t& count = stream_counts_.at(stream.connection);
  has_new_room_ = has_new_room_ || count == attribute_streams_max;
  if (--count == 0) stream_counts_.erase(stream.connection);
}

void AttributeClient::deny(Queries::iterator query, ErrorCode why) {
  query->second.requester->emit(
      fetch::Ended{query->second.request, fetch::Ended::How::dont_have, Error{why}});
  close(query->first);
}

void AttributeClient::on_data(net::StreamRef stream, ByteView data, Instant now) {
  const auto found = find(stream);
  if (found == queries_.end()) return;
  Query& query = found->second;
  deadlines_.set(stream, now + attribute_stream_timeout);
  if (!std::exchange(query.is_answered, true)) {
    const AttributeStatus status{take(data, 1).front()};
    if (status == AttributeStatus::none) return deny(found, ErrorCode::not_found);
    if (status == AttributeStatus::refused) return deny(found, ErrorCode::rejected);
    if (status != AttributeStatus::found)
      return on_failed(stream, {ErrorCode::protocol, "the answer is malformed"}, now);
  }
  query.credit_owed += data.size();
  query.requester->emit(
      fetch::AttributeBytes{query.request, to_bytes(data), {query.unused, data.size()}});
}

// It is the receiver who ends the stream.
void AttributeClient::on_ended(net::StreamRef stream, Instant now) {
  on_failed(stream, {ErrorCode::disconnected, "the peer closed the stream"}, now);
}

void AttributeClient::on_failed(net::StreamRef stream, const Error& error, Instant now) {
  const auto found = find(stream);
  if (found == queries_.end()) return;
  // A peer without the protocol has none.
  if (error.code == ErrorCode::unsupported) return deny(found, ErrorCode::not_found);
  Requester& requester = *found->second.requester;
  close(found->first);
  if (host_->connection(stream.connection) != nullptr)
    requester.handle_failure(fail("cannot get the modes and dates of the files", error).error(),
                             now);
}

void AttributeClient::handle_timeout(Instant now) {
  while (const auto stream = deadlines_.pop_due(now)) {
    const std::string waited = format_duration(attribute_stream_timeout);
    on_failed(*stream, {ErrorCode::timeout, "the peer sent nothing for " + waited}, now);
  }
  if (!std::exchange(has_new_room_, false)) return;
  for (auto& [owner, query] : queries_) start(query, now);
}

}  // namespace dagferry::graphsync
