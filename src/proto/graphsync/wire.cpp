#include "proto/graphsync/wire.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "proto/graphsync/go_limits.hpp"

namespace dagferry::graphsync {
namespace {

// Decoding this much takes less time than waking a worker.
constexpr std::size_t small_batch_bytes = 4 << 10;
// Statuses and cancels lie outside the send budget. They pile up only for a peer that provokes
// them and does not read them.
constexpr std::size_t unreserved_bytes_max = 2 * limits::message_bytes;

// Only a peer that opens stream after stream, for the window that each brings, gets this far ahead
// of our rate limit.
constexpr std::uint64_t debt_bytes_max = 4ULL * net::stream_window_bytes_max;

}  // namespace

std::uint64_t Wire::send_rate(const net::PeerId& peer) const {
  const auto found = connections_of_.find(peer);
  return found == connections_of_.end() ? 0 : sending_->rate_of(*found->second.rbegin());
}

Wire::ConnectionState* Wire::find(net::ConnectionId connection) {
  const auto found = connections_.find(connection);
  return found == connections_.end() ? nullptr : &found->second;
}

const net::PeerId* Wire::attach(net::ConnectionId connection) {
  const net::Connection* open = host_->connection(connection);
  if (open == nullptr) return nullptr;
  if (!connections_.contains(connection)) {
    connections_.emplace(connection, ConnectionState{open->peer(),
                                                     Inbox(*host_, *receiving_, connection,
                                                           config_->large_blocks_per_hashing),
                                                     Outbox(*host_, *this, *sending_, connection)});
    sending_->add(connection, open->peer());
    receiving_->add(connection, open->peer());
    connections_of_[open->peer()].insert(connection);
  }
  return &open->peer();
}

Outbox* Wire::outbox(net::ConnectionId connection) {
  ConnectionState* state = find(connection);
  return state == nullptr || state->closed ? nullptr : &state->outbox;
}

void Wire::send(net::ConnectionId connection, OutgoingMessage message, bool urgent, Instant now) {
  ConnectionState* state = find(connection);
  if (state == nullptr || state->closed) return;
  if (!std::exchange(message.was_queued, true)) {
    state->traffic.queued_bytes += message.frame.size;
    total_.queued_bytes += message.frame.size;
  }
  state->outbox.push(std::move(message), urgent, now);
  if (state->outbox.awaits_credit()) pending_.insert(connection);
  wake_at_ = std::min(wake_at_, deadline_of(*state));
  if (state->outbox.unreserved_bytes() > unreserved_bytes_max) {
    host_->disconnect(connection,
                      make_error(ErrorCode::protocol, "the peer does not read our answers"));
  }
}

void Wire::on_accepted(net::StreamRef stream, Instant /*now*/) {
  attach(stream.connection);
  if (!find(stream.connection)->inbox.open(stream)) host_->reset_stream(stream);
}

void Wire::on_data(net::StreamRef stream, ByteView data, Instant now) {
  ConnectionState& state = *find(stream.connection);
  state.traffic.received_bytes += data.size();
  total_.received_bytes += data.size();
  pending_.insert(stream.connection);
  const auto handled = state.inbox.handle_data(
      stream, data,
      listener_->expects_responses(state.peer) ? go::response_bytes_max : limits::message_bytes,
      now);
  if (receiving_->debt_of(stream.connection) > debt_bytes_max) {
    host_->disconnect(stream.connection,
                      make_error(ErrorCode::protocol, "the peer evades our rate limit"));
  }
  if (handled) return;
  host_->reset_stream(stream);
  state.inbox.close(stream);
  listener_->on_receive_failed(state.peer, handled.error(), now);
  if (state.outbox.owns(stream)) fail_sending(stream.connection, state, handled.error(), now);
}

MutableBytes Wire::room_for(net::StreamRef stream) {
  return find(stream.connection)->inbox.room_for(stream);
}

void Wire::on_ended(net::StreamRef stream, Instant now) {
  ConnectionState& state = *find(stream.connection);
  if (state.outbox.owns(stream)) return;
  host_->close_stream(stream);
  if (!state.inbox.close(stream)) return;
  listener_->on_receive_failed(
      state.peer, make_error(ErrorCode::protocol, "the peer's stream ended within a message"), now);
}

void Wire::on_failed(net::StreamRef stream, const Error& error, Instant now) {
  ConnectionState& state = *find(stream.connection);
  if (state.outbox.owns(stream)) {
    Error cause = error;
    if (host_->connection(stream.connection) != nullptr &&
        state.outbox.may_have_been_too_slow(now)) {
      cause.message +=
          "; Go drops a message that takes over 10 s, so this link may be too slow for blocks of "
          "this size";
    }
    fail_sending(stream.connection, state, cause, now);
  } else if (state.inbox.close(stream)) {
    listener_->on_receive_failed(state.peer, error, now);
  }
}

void Wire::on_sent(net::StreamRef stream, std::size_t bytes, Instant now) {
  ConnectionState& state = *find(stream.connection);
  state.traffic.sent_bytes += bytes;
  total_.sent_bytes += bytes;
  for (OutgoingMessage& message : state.outbox.handle_sent(bytes, now))
    listener_->on_sent(std::move(message));
  if (state.outbox.awaits_credit()) pending_.insert(stream.connection);
  wake_at_ = std::min(wake_at_, deadline_of(state));
}

void Wire::on_disconnected(net::ConnectionId connection, const Error& error, Instant now) {
  ConnectionState* state = find(connection);
  if (state == nullptr) return;
  fail_sending(connection, *state, error, now);
  state->closed = error;
  sending_->remove(connection);
  receiving_->remove(connection);
  deliver(connection, now);
}

void Wire::fail_sending(net::ConnectionId connection, ConnectionState& state, const Error& error,
                        Instant now) {
  listener_->on_send_failed(connection, state.peer, state.outbox.abandon(), error, now);
}

void Wire::dispatch(Instant now) {
  for (const net::ConnectionId connection : std::exchange(pending_, {})) {
    ConnectionState* state = find(connection);
    if (state == nullptr) continue;
    while (const std::shared_ptr<Inbox::Batch> batch = state->inbox.start_batch(now)) {
      const bool awaits_responses = listener_->expects_responses(state->peer);
      Job job{[batch, awaits_responses] { batch->decode(awaits_responses); },
              [this, connection, batch](Instant done_at) {
                batch->state = Inbox::Batch::State::decoded;
                deliver(connection, done_at);
              }};
      if (batch->bytes <= small_batch_bytes && !state->inbox.has_met_compression())
        std::exchange(job.work, nullptr)();
      config_->run(std::move(job));
    }
    if (state->outbox.awaits_credit()) state->outbox.feed(now);
    // A batch that is due, and was not started, follows the one whose job is running.
    const Instant due = state->inbox.gathers_until();
    const bool is_gathering = due != never && now < due;
    if (is_gathering) wake_at_ = std::min(wake_at_, due);
    if (state->inbox.return_credit(now) || state->outbox.awaits_credit() || is_gathering)
      pending_.insert(connection);
  }
}

void Wire::deliver(net::ConnectionId connection, Instant now) {
  ConnectionState& state = *find(connection);
  pending_.insert(connection);
  while (auto messages = state.inbox.take_decoded()) {
    for (Result<Message>& message : *messages) {
      if (message) {
        deliver(connection, state, *std::move(message), now);
      } else {
        listener_->on_receive_failed(state.peer, message.error(), now);
      }
    }
  }
  if (!state.closed || !state.inbox.is_drained()) return;

  const net::PeerId peer = state.peer;
  const Error error = *state.closed;
  connections_.erase(connection);
  connections_of_[peer].erase(connection);
  if (connections_of_[peer].empty()) connections_of_.erase(peer);
  listener_->on_disconnected(connection, error, now);
}

void Wire::deliver(net::ConnectionId connection, ConnectionState& state, Message message,
                   Instant now) {
  for (Request& request : message.requests) {
    if (!state.closed) listener_->on_request(connection, state.peer, std::move(request), now);
  }
  for (Response& response : message.responses) {
    Reservation held = state.inbox.hold(sizeof(Response) + response.plain_bytes +
                                        response.entries.size() * 2 * sizeof(Entry));
    listener_->on_response(state.peer, std::move(response), std::move(held), now);
  }
}

Instant Wire::deadline_of(const ConnectionState& state) const {
  const Instant since = state.outbox.quiet_since();
  if (since == never) return never;
  if (state.outbox.backlog_bytes() == 0) return since + go::quiet_time_max;
  return since + config_->limits.send_timeout;
}

void Wire::handle_timeout(Instant now) {
  while (const auto ready = sending_->poll_ready(now)) find(*ready)->outbox.feed(now);
  while (const auto ready = receiving_->poll_ready(now)) pending_.insert(*ready);
  if (now < wake_at_) return;
  wake_at_ = never;
  for (auto& [connection, state] : connections_) {
    if (deadline_of(state) <= now && state.outbox.backlog_bytes() > 0) {
      fail_sending(connection, state,
                   make_error(ErrorCode::timeout, "the peer took no data for {}",
                              format_duration(config_->limits.send_timeout)),
                   now);
    } else if (deadline_of(state) <= now) {
      state.outbox.handle_quiet(now);
      pending_.insert(connection);
    }
    wake_at_ = std::min(wake_at_, deadline_of(state));
  }
}

std::vector<const Wire::ConnectionState*> Wire::states_of(const net::PeerId& peer) const {
  std::vector<const ConnectionState*> states;
  const auto found = connections_of_.find(peer);
  if (found == connections_of_.end()) return states;
  for (const net::ConnectionId id : found->second) states.push_back(&connections_.at(id));
  return states;
}

Wire::ConnectionStatus Wire::status(net::ConnectionId connection) const {
  const auto found = connections_.find(connection);
  if (found == connections_.end()) return {};
  const ConnectionState& state = found->second;
  ConnectionStatus status{state.traffic,
                          state.inbox.is_full(),
                          state.inbox.in_message(),
                          !state.inbox.is_drained(),
                          receiving_->is_waiting(connection),
                          state.inbox.link_rate()};
  status.traffic.backlog_bytes = state.outbox.backlog_bytes();
  return status;
}

Duration Wire::blocked_for(const net::PeerId& peer, Instant now) const {
  Instant since = now;
  for (const ConnectionState* state : states_of(peer)) {
    if (state->outbox.backlog_bytes() > 0) since = std::min(since, state->outbox.quiet_since());
  }
  return now - since;
}

Traffic Wire::total_traffic() const {
  Traffic sum = total_;
  for (const auto& [id, state] : connections_) sum.backlog_bytes += state.outbox.backlog_bytes();
  return sum;
}

std::size_t Wire::count_reserved_bytes(const net::PeerId& peer) const {
  std::size_t total = 0;
  for (const ConnectionState* state : states_of(peer))
    total += state->outbox.count_reserved_bytes();
  return total;
}

}  // namespace dagferry::graphsync
