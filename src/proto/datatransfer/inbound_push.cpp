#include "proto/datatransfer/inbound_push.hpp"

#include "proto/datatransfer/vouchers.hpp"
#include "transfer/errors.hpp"

namespace dagferry::datatransfer {

InboundPush::InboundPush(Context& context, transfer::Transfer& transfer)
    : Channel(context, transfer, transfer.peer()), ReceivingChannel(context) {
  capabilities_.blocks =
      !record_.has_custom_voucher && offers_subrequests(record_.info.vouchers.front());
  capabilities_.needs_paths = true;
}

// A sender that awaits our Complete asks for it with a restart. What it has sent may be waiting for
// our disk, and would be lost with the request.
void InboundPush::on_opening(net::ConnectionId connection, Instant now) {
  const bool keeps_requests = connection_ == connection && !awaits_restart_ && has_requests() &&
                              context_->engine.wire().status(connection).is_decoding;
  if (is_attached() && !keeps_requests) report_failure({.is_counted = false}, now);
}

// Go sends a push's acceptance only with its request. Ours goes at once, since the request may
// have to wait, or may never be needed.
void InboundPush::serve(std::optional<Message> acceptance, Instant now) {
  if (acceptance) post(*std::move(acceptance));
  if (connection_ && !awaits_restart_ && !is_attached()) attach(*connection_, now);
}

void InboundPush::request(const fetch::Request& request, Instant now) {
  if (!is_attached()) return;
  const bool is_stream = std::holds_alternative<fetch::RestOfWalk>(request.shape);
  if (!std::holds_alternative<fetch::Attributes>(request.shape)) sender_awaits_walk_ = is_stream;
  if (!is_stream) return send(request, {}, {"", record_.info.wire_id, request.path}, now);
  stream_ = request.id;
  send(request, as_request_extensions(verdict(Message::Type::update)), {}, now);
}

void InboundPush::on_walk_finished(RequestId request) {
  if (request == stream_) sender_awaits_walk_ = false;
}

void InboundPush::on_refused(const Open& request, const graphsync::Refusal& refusal, Instant now) {
  const auto& reason = refusal.reason;
  if (reason && reason->is(ErrorCode::cancelled)) return give_up(error_of_peer(reason), now);
  const bool is_retryable = refusal.is_retryable(true);
  if (is_retryable || request.is_stream) return fail_attempt(refusal.error(), is_retryable, now);
  // The stream may fare better, and else it gets the sender's full answer.
  capabilities_.blocks = false;
  end_requests(fetch::Ended::How::dropped, std::nullopt, now);
}

void InboundPush::handle_failure(const Error& error, Instant now) {
  if (!graphsync::is_retryable(error)) return fail_attempt(error, false, now);
  if (connection_ && context_->host.connection(*connection_) == nullptr)
    set_connection(std::nullopt);
  fail_attempt(error, true, now);
  detach(now);
}

// The last responses may still be in decoding. GraphSync reports the loss after those.
void InboundPush::handle_disconnected(const Error& error, Instant now) {
  if (!is_attached()) return Channel::handle_disconnected(error, now);
  set_connection(std::nullopt);
  transfer_->touch();
}

void InboundPush::disconnect(const std::optional<Error>& stall, Instant now) {
  detach(now);
  clear_events();
  awaits_restart_ = true;
  owes_restart_request_ = stall.has_value();
}

bool InboundPush::handle_fetched(Outcome& outcome, Instant now) {
  if (outcome.error) return false;
  if (record_.partial) {
    const Skipped told = transfer::outline_of(transfer_->skipped);
    graphsync::Reason reason =
        graphsync::Reason::of(transfer::partial_error(transfer_->missing, told));
    reason.skipped = told;
    post({.type = Message::Type::complete,
          .wire_id = record_.info.wire_id,
          .voucher = as_voucher(reason)});
    peer_knows_of_end_ = true;
    return false;
  }
  // That walk lists every block, which can be far more than the parts were.
  if (sender_awaits_walk_) send_completion_request(verdict(Message::Type::update), now);
  finish_data(now);
  return true;
}

void InboundPush::tell_of_end(const std::optional<Error>& reason) {
  if (!unanswered_) return Channel::tell_of_end(reason);
  if (std::exchange(peer_knows_of_end_, true)) return;
  const Error why = reason.value_or(Error{ErrorCode::cancelled, "it was cancelled"});
  post(refusal_of(message_of(*unanswered_), graphsync::Reason::of(why)));
}

}  // namespace dagferry::datatransfer
