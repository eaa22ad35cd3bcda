#include "proto/bitswap/wire.hpp"

#include "base/text.hpp"
#include "proto/bitswap/go_limits.hpp"

namespace dagferry::bitswap {
namespace {

// Decoding this much takes less time than waking a worker.
constexpr std::size_t small_batch_bytes = 32 << 10;
// Helia resets a stream that is idle for 5 s, and a message that is on its way is then lost.
constexpr Duration idle_stream_time = std::chrono::seconds(3);

}  // namespace

Wire::Wire(net::Host& host, const graphsync::Config& config, net::RateLimiter& sending)
    : host_(&host), config_(&config), sending_(&sending) {
  host.add_protocol(version_1_2_);
  host.add_protocol(version_1_1_);
}

Wire::Connection* Wire::find(net::ConnectionId connection) {
  const auto found = connections_.find(connection);
  return found == connections_.end() ? nullptr : &found->second;
}

const Wire::Connection* Wire::find(net::ConnectionId connection) const {
  const auto found = connections_.find(connection);
  return found == connections_.end() ? nullptr : &found->second;
}

const net::PeerId* Wire::attach(net::ConnectionId connection) {
  const net::Connection* open = host_->connection(connection);
  if (open == nullptr) return nullptr;
  if (!connections_.contains(connection)) {
    const std::string client = open->peer().to_string();
    connections_.emplace(connection, Connection{open->peer(),
                                                Inbox(*host_),
                                                {Outbox(*host_, connection, nullptr, client),
                                                 Outbox(*host_, connection, sending_, client)},
                                                &version_1_2_});
  }
  return &open->peer();
}

void Wire::set_expects_blocks(net::ConnectionId connection, bool expects) {
  Connection* state = find(connection);
  if (state == nullptr) return;
  state->expects_blocks = expects;
  // Go may answer each want on a stream of its own, and does not send again what we reset.
  host_->allow_extra_streams(connection, expects ? go::wants_max : 0);
  wake_for(*state);
}

void Wire::send(net::ConnectionId connection, Role role, Frame frame, Reservation reservation,
                Instant now) {
  Connection* state = find(connection);
  if (state == nullptr || state->closed) return;
  state->traffic.queued_bytes += frame.size;
  total_.queued_bytes += frame.size;
  state->outboxes.at(index_of(role))
      .push(*state->version, std::move(frame), std::move(reservation), now);
  wake_for(*state);
}

void Wire::drop_answers(net::ConnectionId connection) {
  if (Connection* state = find(connection)) state->outboxes.at(index_of(Role::server)).close();
}

void Wire::Version::on_accepted(net::StreamRef stream, Instant /*now*/) {
  wire_->attach(stream.connection);
  Connection& state = *wire_->find(stream.connection);
  state.version = this;
  state.inbox.open(stream);
}

void Wire::Version::on_data(net::StreamRef stream, ByteView data, Instant now) {
  Connection& state = *wire_->find(stream.connection);
  state.traffic.received_bytes += data.size();
  wire_->total_.received_bytes += data.size();
  wire_->pending_.insert(stream.connection);
  const Result<void> handled = state.inbox.handle_data(stream, data, state.expects_blocks, now);
  if (handled) return;
  wire_->host_->reset_stream(stream);
  on_failed(stream, handled.error(), now);
  if (handled.error().code == ErrorCode::protocol)
    wire_->listener(Role::client).on_malformed(stream.connection, handled.error());
}

MutableBytes Wire::Version::room_for(net::StreamRef stream) {
  return wire_->find(stream.connection)->inbox.room_for(stream);
}

void Wire::Version::on_ended(net::StreamRef stream, Instant /*now*/) {
  Connection& state = *wire_->find(stream.connection);
  if (std::ranges::any_of(state.outboxes, [&](const Outbox& one) { return one.owns(stream); }))
    return;
  wire_->host_->close_stream(stream);
  state.inbox.close(stream);
}

void Wire::Version::on_failed(net::StreamRef stream, const Error& error, Instant /*now*/) {
  Connection& state = *wire_->find(stream.connection);
  state.inbox.close(stream);
  for (const Role role : roles) {
    Outbox& outbox = state.outboxes.at(index_of(role));
    if (!outbox.owns(stream)) continue;
    outbox.close();
    if (wire_->host_->connection(stream.connection) == nullptr) return;
    Error cause = error;
    if (error.code == ErrorCode::unsupported && this == &wire_->version_1_2_) {
      state.version = &wire_->version_1_1_;
      cause.code = ErrorCode::disconnected;
    }
    wire_->listener(role).on_send_failed(stream.connection, cause);
  }
}

void Wire::Version::on_sent(net::StreamRef stream, std::size_t bytes, Instant now) {
  Connection& state = *wire_->find(stream.connection);
  state.traffic.sent_bytes += bytes;
  wire_->total_.sent_bytes += bytes;
  for (const Role role : roles) {
    Outbox& outbox = state.outboxes.at(index_of(role));
    if (!outbox.owns(stream)) continue;
    outbox.handle_sent(bytes, now);
    wire_->listener(role).on_sent(stream.connection);
  }
  wire_->wake_for(state);
}

void Wire::Version::on_disconnected(net::ConnectionId connection, const Error& error, Instant now) {
  Connection* state = wire_->find(connection);
  if (state == nullptr || state->closed) return;
  state->closed = error;
  wire_->deliver(connection, now);
}

void Wire::dispatch() {
  for (const net::ConnectionId connection : std::exchange(pending_, {})) {
    Connection* state = find(connection);
    if (state == nullptr) continue;
    while (const std::shared_ptr<Inbox::Batch> batch = state->inbox.start_batch()) {
      Job job{[batch, with_blocks = state->expects_blocks] { batch->decode(with_blocks); },
              [this, connection, batch](Instant now) {
                batch->is_decoded = true;
                deliver(connection, now);
              }};
      if (batch->bytes <= small_batch_bytes) std::exchange(job.work, nullptr)();
      config_->run(std::move(job));
    }
  }
}

void Wire::deliver(net::ConnectionId connection, Instant now) {
  Connection& state = *find(connection);
  pending_.insert(connection);
  while (const std::shared_ptr<Inbox::Batch> batch = state.inbox.take_decoded()) {
    for (const Result<Message>& message : batch->messages) {
      for (Listener* one : listeners_) {
        message ? one->on_message(connection, *message, now)
                : one->on_malformed(connection, message.error());
      }
    }
  }
  if (!state.closed || !state.inbox.is_drained()) return;
  const Error error = *state.closed;
  connections_.erase(connection);
  for (Listener* one : listeners_) one->on_disconnected(connection, error);
}

Instant Wire::deadline_of(const Connection& connection, Role role) const {
  const Outbox& outbox = connection.outboxes.at(index_of(role));
  if (outbox.active_at() == never) return never;
  if (outbox.backlog_bytes() > 0) return outbox.active_at() + config_->limits.send_timeout;
  // A connection without a stream counts as idle, and may be closed to make room.
  if (role == Role::client && connection.expects_blocks) return never;
  return outbox.active_at() + idle_stream_time;
}

void Wire::wake_for(const Connection& connection) {
  for (const Role role : roles) {
    wake_at_ = std::min({wake_at_, deadline_of(connection, role),
                         connection.outboxes.at(index_of(role)).ready_at()});
  }
}

void Wire::handle_timeout(Instant now) {
  if (now < wake_at_) return;
  wake_at_ = never;
  for (auto& [connection, state] : connections_) {
    for (const Role role : roles) {
      Outbox& outbox = state.outboxes.at(index_of(role));
      outbox.write(now);
      if (deadline_of(state, role) > now) continue;
      const bool is_stuck = outbox.backlog_bytes() > 0;
      outbox.close();
      if (!is_stuck) continue;
      listener(role).on_send_failed(connection,
                                    make_error(ErrorCode::timeout, "the peer took no data for {}",
                                               format_duration(config_->limits.send_timeout)));
    }
    wake_for(state);
  }
}

bool Wire::has_presences(net::ConnectionId connection) const {
  const Connection* state = find(connection);
  return state == nullptr || state->version == &version_1_2_;
}

std::size_t Wire::pending_bytes(net::ConnectionId connection) const {
  const Connection* state = find(connection);
  return state == nullptr ? 0 : state->inbox.pending_bytes();
}

std::size_t Wire::backlog_bytes(net::ConnectionId connection, Role role) const {
  const Connection* state = find(connection);
  return state == nullptr ? 0 : state->outboxes.at(index_of(role)).backlog_bytes();
}

Traffic Wire::traffic(net::ConnectionId connection) const {
  const Connection* state = find(connection);
  Traffic traffic = state == nullptr ? Traffic() : state->traffic;
  for (const Role role : roles) traffic.backlog_bytes += backlog_bytes(connection, role);
  return traffic;
}

Traffic Wire::total_traffic() const {
  Traffic sum = total_;
  for (const auto& [connection, state] : connections_)
    sum.backlog_bytes += traffic(connection).backlog_bytes;
  return sum;
}

void Wire::add_peers(std::set<net::PeerId>& peers) const {
  for (const auto& [connection, state] : connections_) peers.insert(state.peer);
}

Duration Wire::blocked_for(net::ConnectionId connection, Instant now) const {
  if (backlog_bytes(connection, Role::server) == 0) return {};
  return now - find(connection)->outboxes.at(index_of(Role::server)).active_at();
}

}  // namespace dagferry::bitswap
