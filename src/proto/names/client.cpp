#include "proto/names/client.hpp"

#include "base/text.hpp"

namespace dagferry::names {
namespace {

constexpr std::size_t refusal_bytes_shown = 256;

Duration time_to_answer(const Question& question) {
  return message_timeout + (question.after ? hold_time : Duration());
}

Result<std::vector<NameVersion>> versions_in(ByteView frame, const Question& question) {
  Answer answer = TRY(Answer::decode(frame));
  if (answer.refusal) {
    return fail(ErrorCode::rejected, "the peer refused: {}",
                escape(answer.refusal->substr(0, refusal_bytes_shown)));
  }
  const bool is_to_the_point =
      answer.versions.empty() || question.name.empty() ||
      (answer.versions.size() == 1 && answer.versions.front().name == question.name);
  if (is_to_the_point) return std::move(answer.versions);
  return fail(ErrorCode::protocol, "the peer's answer is not about @{}", question.name);
}

}  // namespace

Client::Id Client::ask(std::vector<net::Multiaddr> addresses, Question question,
                       Callback callback) {
  const Id id = ++last_id_;
  exchanges_.emplace(id, Exchange{std::move(question), std::move(callback)});
  host_->dial(std::move(addresses), true,
              [this, id](const Result<net::ConnectionId>& connection, Instant now) {
                send(id, connection, now);
              });
  return id;
}

void Client::send(Id id, const Result<net::ConnectionId>& connection, Instant now) {
  const auto found = exchanges_.find(id);
  if (found == exchanges_.end()) return;
  if (!connection) return finish(id, std::unexpected(connection.error()));
  Exchange& exchange = found->second;
  const std::optional<net::StreamRef> stream = host_->open_stream(*connection, *this);
  if (!stream) return finish(id, fail(ErrorCode::disconnected, "the connection is gone"));
  exchange.stream = stream;
  streams_[*stream] = id;
  deadlines_.set(id, now + time_to_answer(exchange.question));
  host_->write(*stream, SharedBytes(exchange.question.encode()));
}

void Client::on_data(net::StreamRef stream, ByteView data, Instant now) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return;
  const Id id = found->second;
  Exchange& exchange = exchanges_.at(id);
  host_->release_credit(stream, data.size(), now);
  const auto frame = exchange.frames.read(data);
  if (!frame) {
    return finish(id, fail(ErrorCode::protocol, "the peer's answer about its names is too long"));
  }
  if (*frame) finish(id, versions_in((*frame)->view(), exchange.question));
}

void Client::on_ended(net::StreamRef stream, Instant now) {
  on_failed(stream, {ErrorCode::disconnected, "the peer closed the stream without an answer"}, now);
}

void Client::on_failed(net::StreamRef stream, const Error& error, Instant /*now*/) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return;
  finish(found->second, error.code == ErrorCode::unsupported
                            ? fail(error.code, "the peer has no names; ask it for a CID")
                            : std::unexpected(error));
}

void Client::handle_timeout(Instant now) {
  while (const std::optional<Id> id = deadlines_.pop_due(now)) {
    finish(*id, fail(ErrorCode::timeout, "the peer did not answer within {}",
                     format_duration(time_to_answer(exchanges_.at(*id).question))));
  }
}

void Client::finish(Id id, Result<std::vector<NameVersion>> result) {
  Callback callback = std::move(exchanges_.at(id).callback);
  cancel(id);
  callback(std::move(result));
}

void Client::cancel(Id id) {
  const auto ended = exchanges_.extract(id);
  if (!ended) return;
  deadlines_.set(id, never);
  if (const std::optional<net::StreamRef> stream = ended.mapped().stream) {
    streams_.erase(*stream);
    host_->reset_stream(*stream);
  }
}

}  // namespace dagferry::names
