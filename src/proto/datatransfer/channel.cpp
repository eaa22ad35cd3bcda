#include "proto/datatransfer/channel.hpp"

#include "proto/datatransfer/vouchers.hpp"

namespace dagferry::datatransfer {

using graphsync::Reason;

Error error_of_peer(const std::optional<Reason>& reason) {
  if (!reason || reason->is(ErrorCode::cancelled))
    return {ErrorCode::cancelled, "the peer cancelled the transfer"};
  for (const ErrorCode code :
       {ErrorCode::rejected, ErrorCode::busy, ErrorCode::timeout, ErrorCode::limit}) {
    if (reason->is(code)) return {code, "the peer ended the transfer: " + reason->message};
  }
  return {ErrorCode::peer_failed, "the peer gave up on the transfer: " + reason->message};
}

Message refusal_of(const Message& opening, const Reason& reason) {
  return {.type = opening.type, .wire_id = opening.wire_id, .voucher = as_voucher(reason)};
}

void refuse_request(Context& context, RequestId request, const Message& message, const Error& why,
                    Instant now) {
  const Reason reason = Reason::of(why);
  Extensions answer;
  if (message.is_opening()) answer = as_answer_extensions(refusal_of(message, reason));
  context.engine.responder().dismiss(request, graphsync::Status::failed_unknown, reason, answer,
                                     now);
}

Channel::Channel(Context& context, transfer::Transfer& transfer, net::PeerId peer,
                 std::unique_ptr<transfer::Record> private_record)
    : context_(&context),
      transfer_(&transfer),
      private_record_(std::move(private_record)),
      record_(private_record_ ? *private_record_ : transfer.record()),
      peer_(std::move(peer)),
      told_paused_(record_.user_paused),
      serial_(++context.last_serial) {
  context_->by_wire[{record_.info.is_initiator, peer_, record_.info.wire_id}] = this;
}

Channel::~Channel() {
  set_connection(std::nullopt);
  context_->by_wire.erase({record_.info.is_initiator, peer_, record_.info.wire_id});
}

void Channel::handle_request(RequestId request, const graphsync::RequestReceived& /*received*/,
                             const Message& /*message*/, Instant now) {
  context_->engine.responder().dismiss(
      request, graphsync::Status::rejected,
      Reason::of({ErrorCode::rejected, "the request is not for the channel's root and selector"}),
      {}, now);
}

void Channel::handle_part(RequestId request, const graphsync::RequestReceived& /*received*/,
                          const Message& message, Instant now) {
  refuse_request(*context_, request, message, unknown_channel_error(), now);
}

void Channel::handle_disconnected(const Error& error, Instant now) {
  set_connection(std::nullopt);
  if (!is_ending()) fail_attempt(fail("lost the connection to the peer", error).error(), true, now);
}

void Channel::give_up(Error error, Instant now) {
  peer_knows_of_end_ = true;
  if (is_alone()) return transfer_->end_by_remote(std::move(error), now);
  fail_attempt(error, false, now);
}

void Channel::set_wire(net::PeerId peer, std::uint64_t wire_id) {
  context_->by_wire.erase({record_.info.is_initiator, peer_, record_.info.wire_id});
  peer_ = std::move(peer);
  record_.info.wire_id = wire_id;
  context_->by_wire[{record_.info.is_initiator, peer_, wire_id}] = this;
}

void Channel::set_connection(std::optional<net::ConnectionId> connection) {
  if (connection == connection_) return;
  if (connection_) {
    auto& others = context_->connections.at(*connection_).channels;
    others.erase(serial_);
    if (others.empty()) context_->connections.erase(*connection_);
  }
  connection_ = connection;
  last_link_ = {};
  if (connection_) context_->connections[*connection_].channels[serial_] = this;
}

void Channel::set_peer_paused(bool paused, Instant now) {
  if (!private_record_) transfer_->set_peer_paused(paused, now);
}

void Channel::note(TransferEvent event, Instant now, std::string message) {
  if (!private_record_) transfer_->note(event, now, std::move(message));
}

Message Channel::message_of(Message::Type type) const {
  return {.is_request = record_.info.is_initiator, .type = type, .wire_id = record_.info.wire_id};
}

void Channel::post(Message message, Messenger::Callback callback) {
  outbox_.emplace_back(std::move(message), std::move(callback));
}

void Channel::withdraw(Message::Type type) {
  std::erase_if(outbox_, [type](const auto& one) { return one.first.type == type; });
}

void Channel::handle_saved(Instant /*now*/) {
  if (outbox_.empty()) return;
  const net::ConnectionId connection =
      connection_ ? *connection_ : context_->host.find_connection(peer_).value_or(0);
  for (auto& [message, callback] : std::exchange(outbox_, {}))
    context_->messenger.send(connection, transfer_->id(), message, std::move(callback));
}

void Channel::post_cancel(const std::optional<Error>& reason) {
  if (!is_known_to_peer()) return;
  Message message = message_of(Message::Type::cancel);
  if (reason) message.voucher = as_voucher(Reason::of(*reason));
  post(std::move(message));
}

void Channel::tell_of_end(const std::optional<Error>& reason) {
  if (!std::exchange(peer_knows_of_end_, true)) post_cancel(reason);
}

// Go resumes only through GraphSync, which can overtake its own pause. Ours keep their order.
void Channel::tell_of_pause() {
  if (!connection_ || is_telling_of_pause_ || is_data_done()) return;
  const bool is_paused = transfer_->is_paused_here();
  if (std::exchange(told_paused_, is_paused) == is_paused) return;
  Message update = message_of(Message::Type::update);
  update.paused = is_paused;
  is_telling_of_pause_ = true;
  post(update, while_alive([this](const Result<void>&, Instant) { is_telling_of_pause_ = false; }));
}

void Channel::handle_extensions(const Extensions& extensions, Instant now) {
  for (const Message& message : messages_in(extensions)) {
    const bool is_ours = message.wire_id == record_.info.wire_id &&
                         message.is_from_initiator() != record_.info.is_initiator;
    // A new opening needs a request of its own.
    if (is_ours && !message.is_opening()) handle_message(connection_.value_or(0), message, now);
  }
}

void Channel::send_completion_request(const Message& message, Instant now) {
  if (!connection_) return;
  context_->engine.client().send_completion_request(*connection_,
                                                    {.root = record_.info.root,
                                                     .selector = record_.info.selector,
                                                     .extensions = as_request_extensions(message)},
                                                    now);
}

net::LinkStats Channel::link_stats() const {
  if (!connection_) return {};
  net::LinkStats stats = context_->engine.client().link_stats(*connection_);
  stats.heartbeats = context_->connections.at(*connection_).messages_heard;
  return stats;
}

void Channel::show_life(const fetch::Activity& activity, Instant now) {
  if (!connection_) return;
  const MonitorOptions& monitor = transfer_->record().monitor;
  const bool receives = record_.is_receiver();
  const net::LinkStats& link = activity.link;
  const net::LinkStats last = std::exchange(last_link_, link);

  // The peer cannot tell our slow disk or our rate limit from a dead link, unless we say something.
  const bool little_moved =
      (receives ? link.received_bytes - last.received_bytes : link.sent_bytes - last.sent_bytes) <
      monitor.stall_min_bytes;
  const bool looks_dead = activity.held_back_by == WaitingOn::disk
                              ? receives || (last.sent_bytes > 0 && little_moved)
                              : activity.held_back_by && little_moved;
  Instant& heartbeat_at = context_->connections.at(*connection_).heartbeat_at;
  if (looks_dead && heartbeat_at <= now && is_known_to_peer() && !is_telling_of_pause_) {
    heartbeat_at = now + fetch::check_period(monitor) / 2;
    told_paused_ = !transfer_->is_paused_here();
    tell_of_pause();
  }

  // Where no data is due, before the first block and after the last, only a ping tells a dead link
  // from a slow peer. While TCP has bytes outstanding, the ping would only wait behind them.
  const bool awaits_word = is_data_done() || activity.awaits_answer || !activity.data_is_due;
  if (awaits_word && record_.info.is_initiator && monitor.stall_min_bytes > 0 &&
      link.unacknowledged_bytes == 0)
    context_->host.shorten_keepalive(*connection_, monitor.stall_interval,
                                     now + monitor.stall_interval);
}

}  // namespace dagferry::datatransfer
