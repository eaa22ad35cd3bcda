#include "proto/graphsync/wire.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"

namespace dagferry::graphsync {
namespace {

// Decoding this much takes less time than waking a worker.
constexpr std::size_t small_batch_bytes = 4 << 10;
// Go does not limit the entries in a message, and overshoots its own limit on a long resume.
constexpr std::size_t response_bytes_max = 4 * limits::message_bytes;
// Statuses and cancels lie outside the send budget. They pile up only for a peer that provokes
// them and does not read them.
constexpr std::size_t unreserved_bytes_max = 2 * limits::message_bytes;

// Only a peer that opens stream after stream, for the window that each brings, gets this far ahead
// of our rate limit.
constexpr std::uint64_t debt_bytes_max = 4ULL * net::stream_window_bytes_max;

}  // namespace

void Wire::cap_rate(net::ConnectionId connection, bool receiving, const std::string& owner,
                    std::uint64_t rate, Instant now) {
  if (rate != 0) attach(connection);
  (receiving ? receiving_ : sending_)->set_cap(connection, owner, rate, now);
}

std::uint64_t Wire::send_rate(const net::PeerId& peer) const {
  const auto found = connections_of_.find(peer);
  return found == connections_of_.end() ? 0 : sending_->rate_of(*found->second.rbegin());
}

Wire::Channel* Wire::find(net::ConnectionId connection) {
  const auto found = channels_.find(connection);
  return found == channels_.end() ? nullptr : &found->second;
}

const net::PeerId* Wire::attach(net::ConnectionId connection) {
  const net::Connection* open = host_->connection(connection);
  if (open == nullptr) return nullptr;
  if (!channels_.contains(connection)) {
    channels_.emplace(connection, Channel{open->peer(), Inbox(*host_, *receiving_, connection),
                                          Outbox(*host_, *this, *sending_, connection)});
    sending_->add(connection, open->peer());
    receiving_->add(connection, open->peer());
    connections_of_[open->peer()].insert(connection);
  }
  return &open->peer();
}

Outbox* Wire::outbox(net::ConnectionId connection) {
  Channel* channel = find(connection);
  return channel == nullptr || channel->closed ? nullptr : &channel->outbox;
}

const Outbox* Wire::outbox(net::ConnectionId connection) const {
  const auto found = channels_.find(connection);
  return found == channels_.end() || found->second.closed ? nullptr : &found->second.outbox;
}

void Wire::send(net::ConnectionId connection, OutgoingMessage parcel, bool urgent, Instant now) {
  Channel* channel = find(connection);
  if (channel == nullptr || channel->closed) return;
  channel->traffic.queued_bytes += parcel.frame.size;
  total_.queued_bytes += parcel.frame.size;
  channel->outbox.push(std::move(parcel), urgent, now);
  wake_at_ = std::min(wake_at_, deadline_of(*channel));
  if (channel->outbox.unreserved_bytes() > unreserved_bytes_max) {
    host_->disconnect(connection,
                      make_error(ErrorCode::protocol, "the peer does not read our answers"));
  }
}

void Wire::on_accepted(net::StreamRef stream, Instant /*now*/) {
  attach(stream.connection);
  if (!find(stream.connection)->inbox.open(stream)) host_->reset_stream(stream);
}

void Wire::on_data(net::StreamRef stream, ByteView data, Instant now) {
  Channel& channel = *find(stream.connection);
  channel.traffic.received_bytes += data.size();
  total_.received_bytes += data.size();
  unsettled_.insert(stream.connection);
  const auto handled = channel.inbox.handle_data(
      stream, data,
      listener_->expects_responses(channel.peer) ? response_bytes_max : limits::message_bytes);
  if (receiving_->debt_of(stream.connection) > debt_bytes_max) {
    host_->disconnect(stream.connection,
                      make_error(ErrorCode::protocol, "the peer evades our rate limit"));
  }
  if (handled) return;
  host_->reset_stream(stream);
  channel.inbox.close(stream);
  listener_->on_receive_failed(channel.peer, handled.error(), now);
  if (channel.outbox.owns(stream)) fail_sending(stream.connection, channel, handled.error(), now);
}

MutableBytes Wire::room_for(net::StreamRef stream) {
  return find(stream.connection)->inbox.room_for(stream);
}

void Wire::on_ended(net::StreamRef stream, Instant now) {
  Channel& channel = *find(stream.connection);
  if (channel.outbox.owns(stream)) return;
  host_->close_stream(stream);
  if (!channel.inbox.close(stream)) return;
  listener_->on_receive_failed(
      channel.peer, make_error(ErrorCode::protocol, "the peer's stream ended within a message"),
      now);
}

void Wire::on_failed(net::StreamRef stream, const Error& error, Instant now) {
  Channel& channel = *find(stream.connection);
  if (channel.outbox.owns(stream)) {
    Error cause = error;
    if (host_->connection(stream.connection) != nullptr &&
        channel.outbox.may_have_been_too_slow(now)) {
      cause.message +=
          "; Go drops a message that takes over 10 s, so this link may be too slow for blocks of "
          "this size";
    }
    fail_sending(stream.connection, channel, cause, now);
  } else if (channel.inbox.close(stream)) {
    listener_->on_receive_failed(channel.peer, error, now);
  }
}

void Wire::on_sent(net::StreamRef stream, std::size_t bytes, Instant now) {
  Channel& channel = *find(stream.connection);
  channel.traffic.sent_bytes += bytes;
  total_.sent_bytes += bytes;
  for (OutgoingMessage& parcel : channel.outbox.handle_sent(bytes, now)) {
    listener_->on_sent(std::move(parcel), now);
  }
  wake_at_ = std::min(wake_at_, deadline_of(channel));
}

void Wire::on_disconnected(net::ConnectionId connection, const Error& error, Instant now) {
  Channel* channel = find(connection);
  if (channel == nullptr) return;
  fail_sending(connection, *channel, error, now);
  channel->closed = error;
  sending_->remove(connection);
  receiving_->remove(connection);
  deliver(connection, now);
}

void Wire::fail_sending(net::ConnectionId connection, Channel& channel, const Error& error,
                        Instant now) {
  listener_->on_send_failed(connection, channel.peer, channel.outbox.abandon(), error, now);
}

void Wire::dispatch(Instant now) {
  for (const net::ConnectionId connection : std::exchange(unsettled_, {})) {
    Channel* channel = find(connection);
    if (channel == nullptr) continue;
    while (const std::shared_ptr<Inbox::Batch> batch = channel->inbox.start_batch()) {
      Job job{[batch] { batch->decode(); },
              [this, connection, batch](Instant done_at) {
                batch->decoded = true;
                deliver(connection, done_at);
              }};
      if (batch->bytes <= small_batch_bytes) std::exchange(job.work, nullptr)();
      config_->run(std::move(job));
    }
    if (channel->inbox.return_credit(now)) unsettled_.insert(connection);
  }
}

void Wire::deliver(net::ConnectionId connection, Instant now) {
  Channel& channel = *find(connection);
  unsettled_.insert(connection);
  while (const std::shared_ptr<Inbox::Batch> batch = channel.inbox.take_decoded()) {
    for (Result<Message>& message : batch->messages) {
      if (message) {
        deliver(connection, channel, *std::move(message), now);
      } else {
        listener_->on_receive_failed(channel.peer, message.error(), now);
      }
    }
  }
  if (!channel.closed || !channel.inbox.is_drained()) return;

  const net::PeerId peer = channel.peer;
  const Error error = *channel.closed;
  channels_.erase(connection);
  connections_of_[peer].erase(connection);
  if (connections_of_[peer].empty()) connections_of_.erase(peer);
  listener_->on_disconnected(connection, peer, error, now);
}

void Wire::deliver(net::ConnectionId connection, Channel& channel, Message message, Instant now) {
  for (Request& request : message.requests) {
    if (!channel.closed) listener_->on_request(connection, channel.peer, std::move(request), now);
  }
  for (Response& response : message.responses) {
    Reservation held = channel.inbox.hold(sizeof(Response) + response.wire_bytes +
                                          response.entries.size() * 2 * sizeof(Entry));
    listener_->on_response(channel.peer, std::move(response), std::move(held), now);
  }
}

Instant Wire::deadline_of(const Channel& channel) const {
  const Instant since = channel.outbox.quiet_since();
  if (since == never) return never;
  if (channel.outbox.backlog_bytes() == 0) return since + Outbox::quiet_time_max;
  return since + config_->limits.send_timeout;
}

void Wire::handle_timeout(Instant now) {
  while (const auto ready = sending_->poll_ready(now)) find(*ready)->outbox.feed(now);
  while (const auto ready = receiving_->poll_ready(now)) unsettled_.insert(*ready);
  if (now < wake_at_) return;
  wake_at_ = never;
  for (auto& [connection, channel] : channels_) {
    if (deadline_of(channel) <= now && channel.outbox.backlog_bytes() > 0) {
      fail_sending(connection, channel,
                   make_error(ErrorCode::timeout, "the peer took no data for {}",
                              format_duration(config_->limits.send_timeout)),
                   now);
    } else if (deadline_of(channel) <= now) {
      channel.outbox.handle_quiet(now);
    }
    wake_at_ = std::min(wake_at_, deadline_of(channel));
  }
}

std::vector<const Wire::Channel*> Wire::channels_of(const net::PeerId& peer) const {
  std::vector<const Channel*> channels;
  const auto found = connections_of_.find(peer);
  if (found == connections_of_.end()) return channels;
  for (const net::ConnectionId id : found->second) channels.push_back(&channels_.at(id));
  return channels;
}

Wire::ConnectionStatus Wire::status(net::ConnectionId connection) const {
  const auto found = channels_.find(connection);
  if (found == channels_.end()) return {};
  const Channel& channel = found->second;
  ConnectionStatus gauge{channel.traffic,
                         channel.inbox.is_full(),
                         channel.inbox.in_message(),
                         !channel.inbox.is_drained(),
                         sending_->is_waiting(connection),
                         receiving_->is_waiting(connection)};
  gauge.traffic.backlog_bytes = channel.outbox.backlog_bytes();
  return gauge;
}

Traffic Wire::traffic(const net::PeerId& peer) const {
  Traffic sum;
  for (const Channel* channel : channels_of(peer)) {
    sum.queued_bytes += channel->traffic.queued_bytes;
    sum.sent_bytes += channel->traffic.sent_bytes;
    sum.received_bytes += channel->traffic.received_bytes;
    sum.backlog_bytes += channel->outbox.backlog_bytes();
  }
  return sum;
}

Duration Wire::blocked_for(const net::PeerId& peer, Instant now) const {
  Instant since = now;
  for (const Channel* channel : channels_of(peer)) {
    if (channel->outbox.backlog_bytes() > 0) since = std::min(since, channel->outbox.quiet_since());
  }
  return now - since;
}

Traffic Wire::total_traffic() const {
  Traffic sum = total_;
  for (const auto& [id, channel] : channels_) sum.backlog_bytes += channel.outbox.backlog_bytes();
  return sum;
}

std::size_t Wire::count_reserved_bytes(const net::PeerId& peer) const {
  std::size_t total = 0;
  for (const Channel* channel : channels_of(peer)) total += channel->outbox.count_reserved_bytes();
  return total;
}

}  // namespace dagferry::graphsync
