#include "proto/graphsync/attribute_client.hpp"

#include "base/text.hpp"

namespace dagferry::graphsync {
namespace {

// A quarter of what a peer lets us have open on one connection.
constexpr std::ptrdiff_t attribute_streams_max = 16;

}  // namespace

AttributeClient::Query* AttributeClient::find(RequestId id) {
  const auto found = queries_.find(id);
  return found == queries_.end() ? nullptr : &found->second;
}

void AttributeClient::begin(RequestId id, AttributeRequest request, std::size_t source_count) {
  end(id);
  queries_[id] = {std::move(request), std::vector<Source>(source_count)};
}

void AttributeClient::end(RequestId id) {
  Query* query = find(id);
  if (query == nullptr) return;
  for (SourceId source = 0; source < query->sources.size(); ++source) close_stream(*query, source);
  queries_.erase(id);
  waiting_.erase(id);
}

void AttributeClient::offer(RequestId id, SourceId source, net::ConnectionId connection,
                            Subrequest pass, Instant now) {
  Query* query = find(id);
  if (query == nullptr || query->sources.at(source).connection == connection) return;
  close_stream(*query, source);
  query->sources[source] = {.connection = connection, .pass = std::move(pass)};
  reconcile(id, *query, now);
}

void AttributeClient::withdraw(RequestId id, SourceId source, Instant now) {
  Query* query = find(id);
  if (query == nullptr || source >= query->sources.size()) return;
  close_stream(*query, source);
  query->sources[source].connection.reset();
  reconcile(id, *query, now);
}

void AttributeClient::rule_out(RequestId id, SourceId source, Instant now) {
  Query* query = find(id);
  if (query == nullptr || source >= query->sources.size()) return;
  query->sources[source].answer = Answer::none;
  withdraw(id, source, now);
}

void AttributeClient::keep_one_source(RequestId id) {
  Query* query = find(id);
  if (query == nullptr) return;
  for (SourceId source = 0; source < query->sources.size(); ++source) close_stream(*query, source);
  query->sources = {Source()};
}

void AttributeClient::note_root_is_here(RequestId id, Instant now) {
  Query* query = find(id);
  if (query != nullptr && !std::exchange(query->root_is_here, true)) reconcile(id, *query, now);
}

void AttributeClient::reconcile(RequestId id, Query& query, Instant now) {
  if (query.giver) return;
  bool has_none = true;
  for (SourceId number = 0; number < query.sources.size(); ++number) {
    const Source& source = query.sources[number];
    if (source.answer == Answer::none) continue;
    has_none = false;
    if (source.connection && !source.stream &&
        (source.answer == Answer::unknown || query.root_is_here))
      ask(id, query, number, now);
  }
  query.input.has_none = has_none && !query.was_found;
  query.input.are_lost = has_none && query.was_found;
}

void AttributeClient::ask(RequestId id, Query& query, SourceId source, Instant now) {
  Source& asked = query.sources[source];
  const net::ConnectionId connection = asked.connection.value_or(0);
  if (std::distance(streams_.lower_bound({connection}), streams_.lower_bound({connection + 1})) >=
      attribute_streams_max) {
    waiting_.insert(id);
    return;
  }
  asked.stream = host_->open_stream(connection, *this);
  if (!asked.stream) return asked.connection.reset();
  AttributeRequest request = query.request;
  request.proof = asked.pass.proof;
  request.channel = asked.pass.channel;
  // An answer that broke off has left blocks that need not come again.
  if (query.was_found) request.choices = {LinkChoice::send};
  check_at_ = std::min(check_at_, now + attribute_stream_timeout);
  streams_[*asked.stream] = {id, source, now + attribute_stream_timeout, query.root_is_here,
                             request.choices};
  host_->write(*asked.stream, SharedBytes(request.encode()));
}

void AttributeClient::close_stream(Query& query, SourceId source) {
  const auto stream = std::exchange(query.sources[source].stream, std::nullopt);
  if (!stream) return;
  host_->reset_stream(*stream);
  streams_.erase(*stream);
  if (!waiting_.empty()) check_at_ = Instant::min();
  if (query.giver != source) return;
  query.giver.reset();
  query.input = {};
}

bool AttributeClient::has_input(RequestId id) const {
  const auto found = queries_.find(id);
  return found != queries_.end() && !found->second.input.empty();
}

AttributeInput AttributeClient::take_input(RequestId id, Instant now) {
  Query* query = find(id);
  if (query == nullptr) return {};
  AttributeInput input = std::exchange(query->input, {});
  if (const auto stream = stream_of_giver(*query))
    host_->release_credit(*stream, input.bytes.size(), now);
  if (input.has_none || input.are_lost) end(id);
  return input;
}

// Not if another answer has begun since the input was taken.
std::optional<net::StreamRef> AttributeClient::stream_of_giver(const Query& query) {
  if (!query.giver || !query.input.first_choices.empty()) return std::nullopt;
  return query.sources[*query.giver].stream;
}

void AttributeClient::send_choices(RequestId id, std::span<const LinkChoice> choices) {
  const Query* query = find(id);
  const auto stream = query != nullptr ? stream_of_giver(*query) : std::nullopt;
  if (!stream || choices.empty()) return;
  Bytes bytes;
  for (const LinkChoice choice : choices) bytes.push_back(std::to_underlying(choice));
  host_->write(*stream, SharedBytes(std::move(bytes)));
}

std::optional<SourceId> AttributeClient::reject_input(RequestId id, Instant now) {
  const Query* query = find(id);
  if (query == nullptr || !stream_of_giver(*query)) return std::nullopt;
  const std::optional<SourceId> giver = query->giver;
  withdraw(id, giver.value_or(0), now);
  return giver;
}

bool AttributeClient::is_offered(RequestId id, SourceId source) const {
  const auto found = queries_.find(id);
  return found != queries_.end() && source < found->second.sources.size() &&
         found->second.sources[source].connection;
}

bool AttributeClient::is_asking(RequestId id, SourceId source) const {
  return is_offered(id, source) && queries_.at(id).sources[source].stream;
}

void AttributeClient::on_data(net::StreamRef ref, ByteView data, Instant now) {
  const auto found = streams_.find(ref);
  if (found == streams_.end()) return;
  found->second.deadline = now + attribute_stream_timeout;
  const Stream stream = found->second;
  const std::size_t wire_bytes = data.size();
  Query& query = queries_.at(stream.id);
  if (query.giver != stream.source) {
    const AttributeStatus status{take(data, 1).front()};
    if (status > AttributeStatus::refused)
      return fail_stream(ref, make_error(ErrorCode::protocol, "the answer is malformed"), now);
    handle_status(stream, status, now);
  }
  if (query.giver == stream.source) append(query.input.bytes, data);
  listener_->on_attribute_input(stream.id, wire_bytes, now);
}

void AttributeClient::handle_status(const Stream& stream, AttributeStatus status, Instant now) {
  Query& query = queries_.at(stream.id);
  if (status == AttributeStatus::found) {
    for (SourceId other = 0; other < query.sources.size(); ++other) {
      if (other != stream.source) close_stream(query, other);
    }
    query.giver = stream.source;
    query.was_found = true;
    query.input = {.first_choices = stream.choices};
    return;
  }
  const bool is_final = status == AttributeStatus::none || stream.refusal_is_final;
  query.sources[stream.source].answer = is_final ? Answer::none : Answer::refused_so_far;
  close_stream(query, stream.source);
  reconcile(stream.id, query, now);
}

// It is the receiver who ends the stream.
void AttributeClient::on_ended(net::StreamRef ref, Instant now) {
  fail_stream(ref, make_error(ErrorCode::disconnected, "the peer closed the stream"), now);
}

void AttributeClient::on_failed(net::StreamRef ref, const Error& error, Instant now) {
  const auto found = streams_.find(ref);
  if (found == streams_.end()) return;
  if (error.code != ErrorCode::unsupported) return fail_stream(ref, error, now);
  const Stream stream = found->second;
  handle_status(stream, AttributeStatus::none, now);
  listener_->on_attribute_input(stream.id, 0, now);
}

void AttributeClient::fail_stream(net::StreamRef ref, const Error& error, Instant now) {
  const auto found = streams_.find(ref);
  if (found == streams_.end()) return;
  const Stream stream = found->second;
  withdraw(stream.id, stream.source, now);
  // The loss of a whole connection is reported once, by the wire.
  if (host_->connection(ref.connection) != nullptr)
    listener_->on_attribute_failure(stream.id, stream.source, error, now);
}

void AttributeClient::handle_timeout(Instant now) {
  if (now < check_at_) return;
  check_at_ = now + attribute_stream_timeout;
  for (const RequestId id : std::exchange(waiting_, {})) reconcile(id, queries_.at(id), now);
  std::vector<net::StreamRef> overdue;
  for (const auto& [ref, stream] : streams_) {
    if (stream.deadline <= now) {
      overdue.push_back(ref);
    } else {
      check_at_ = std::min(check_at_, stream.deadline);
    }
  }
  const Error error = make_error(ErrorCode::timeout, "the peer sent nothing for {}",
                                 format_duration(attribute_stream_timeout));
  for (const net::StreamRef ref : overdue) fail_stream(ref, error, now);
}

}  // namespace dagferry::graphsync
