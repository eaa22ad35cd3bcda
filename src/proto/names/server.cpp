#include "proto/names/server.hpp"

namespace dagferry::names {

void Server::on_accepted(net::StreamRef stream, Instant now) {
  exchanges_.try_emplace(stream);
  deadlines_.set(stream, now + message_timeout);
}

void Server::on_data(net::StreamRef stream, ByteView data, Instant now) {
  const auto found = exchanges_.find(stream);
  if (found == exchanges_.end() || found->second.question) return reset(stream);
  const auto frame = found->second.frames.read(data);
  if (frame && !*frame) return;
  if (!frame || !data.empty()) return reset(stream);
  const Result<Question> question = Question::decode((*frame)->view());
  if (!question) return reset(stream);
  found->second.question = *question;
  deadlines_.set(stream, now + hold_time);
  answer(stream, *question, true, now);
}

// The asker's side stays open while it waits, so an end means that it has given up.
void Server::on_ended(net::StreamRef stream, Instant /*now*/) {
  const auto found = exchanges_.find(stream);
  if (found != exchanges_.end() && found->second.unsent_bytes == 0) reset(stream);
}

void Server::on_failed(net::StreamRef stream, const Error& /*error*/, Instant /*now*/) {
  forget(stream);
}

void Server::on_sent(net::StreamRef stream, std::size_t bytes, Instant /*now*/) {
  const auto found = exchanges_.find(stream);
  if (found == exchanges_.end() || found->second.unsent_bytes == 0) return;
  if (bytes >= found->second.unsent_bytes) return forget(stream);
  found->second.unsent_bytes -= bytes;
  unsent_bytes_ -= bytes;
}

void Server::reconsider(Instant now) {
  std::vector<std::pair<net::StreamRef, Question>> held;
  for (const auto& [stream, exchange] : exchanges_) {
    if (exchange.is_held()) held.emplace_back(stream, exchange.question.value_or(Question()));
  }
  for (const auto& [stream, question] : held) answer(stream, question, true, now);
}

void Server::handle_timeout(Instant now) {
  while (const std::optional<net::StreamRef> stream = deadlines_.pop_due(now)) {
    const Exchange& exchange = exchanges_.at(*stream);
    if (exchange.is_held()) {
      answer(*stream, exchange.question.value_or(Question()), false, now);
    } else {
      reset(*stream);
    }
  }
}

void Server::answer(net::StreamRef stream, const Question& question, bool may_hold, Instant now) {
  const net::Connection* connection = host_->connection(stream.connection);
  if (connection == nullptr || (question.name.empty() && unsent_bytes_ > unsent_bytes_max))
    return reset(stream);
  Answer answer;
  if (lookup_) {
    auto versions = lookup_(connection->peer().to_string(), question);
    if (!versions) answer.refusal = versions.error().message;
    if (versions) answer.versions = *std::move(versions);
  }
  answer.versions.resize(std::min(answer.versions.size(), versions_listed_max));
  const bool is_news = !question.after || answer.refusal ||
                       (!answer.versions.empty() && answer.versions[0].sequence > *question.after);
  if (may_hold && !is_news) return;

  Bytes frame = answer.encode();
  exchanges_.at(stream).unsent_bytes = frame.size();
  unsent_bytes_ += frame.size();
  deadlines_.set(stream, now + message_timeout);
  host_->write(stream, SharedBytes(std::move(frame)));
  host_->close_stream(stream);
}

void Server::reset(net::StreamRef stream) {
  host_->reset_stream(stream);
  forget(stream);
}

void Server::forget(net::StreamRef stream) {
  if (const auto ended = exchanges_.extract(stream)) unsent_bytes_ -= ended.mapped().unsent_bytes;
  deadlines_.set(stream, never);
}

}  // namespace dagferry::names
