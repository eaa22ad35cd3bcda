#include "proto/datatransfer/inbound_pull.hpp"

#include "proto/datatransfer/vouchers.hpp"
#include "transfer/errors.hpp"

namespace dagferry::datatransfer {

// Only the receiver knows when it has asked for its last part.
void InboundPull::handle_message(net::ConnectionId connection, const Message& message,
                                 Instant now) {
  if (message.type != Message::Type::complete || !responses_.serves_parts())
    return InboundChannel::handle_message(connection, message, now);
  if (is_ending() || !transfer_->is_journaled()) return;
  transfer_->note_data_done(now);
  transfer_->complete(now);
}

void InboundPull::handle_request(RequestId request, const graphsync::RequestReceived& received,
                                 const Message& message, Instant now) {
  transfer_->touch();
  if (message.opens() && !fits(message))
    return refuse_request(context_->engine.responder(), request, message, differing_opening_error(),
                          now);
  if (!responses_.is_for_root(received))
    return Channel::handle_request(request, received, message, now);
  responses_.take_root(request, received, connection_, now);
  unadmitted_ = {{request, message.opens()}};
  if (message.opens()) handle_opening(received.connection, message, now);
  note_request(received.connection, now);
  transfer_->supervisor().handle_connected(0, now);
  // Go resumes with a new request that carries an update.
  if (!message.opens()) handle_message(received.connection, message, now);
}

void InboundPull::handle_part(RequestId request, const graphsync::RequestReceived& received,
                              const std::optional<Message>& opening, Instant now) {
  // Our own voucher is good for all that is shared, and no other is.
  if (record_.info.vouchers.front().type != own_voucher_type || (opening && !fits(*opening)))
    return refuse_request(context_->engine.responder(), request, opening, differing_opening_error(),
                          now);
  const bool is_back = awaits_restart_ || connection_ != received.connection;
  if (opening && is_back) handle_opening(received.connection, *opening, now);
  // A receiver that was paused or interrupted asks for nothing until it goes on.
  if (opening) set_peer_paused(false, now);
  note_request(received.connection, now);
  if (is_back) transfer_->supervisor().handle_connected(0, now);
  responses_.take_part(request);
  unadmitted_[request] = opening.has_value();
}

void InboundPull::serve(std::optional<Message> acceptance, Instant now) {
  responses_.apply_limits(now);
  for (const auto& [request, has_opening] : std::exchange(unadmitted_, {})) {
    const bool is_root = request == responses_.root();
    // A receiver that asks for parts takes only some of the DAG, and does not say how much.
    record_.info.progress.total_bytes = is_root ? pulled_.bytes : std::nullopt;
    graphsync::Responder::Terms terms{
        .proof = proof_in(record_.info.vouchers.front()),
        .root_only = record_.has_custom_voucher || record_.info.protocol == Protocol::filecoin};
    if (has_opening)
      terms.extensions = as_answer_extensions(acceptance.value_or(verdict(Message::Type::open)));
    if (transfer_->store)
      terms.source = std::make_unique<storage::ApplicationStore>(transfer_->store);
    responses_.admit(request, std::move(terms), now);
  }
}

void InboundPull::send_refusal(Message refusal, const Error& why, Instant now) {
  if (!unanswered_) return post(std::move(refusal));
  responses_.dismiss(graphsync::Status::failed_unknown, why, now, as_answer_extensions(refusal));
}

void InboundPull::handle_notice(const graphsync::Notice& notice, Instant now) {
  if (const auto* update = std::get_if<graphsync::ExtensionsReceived>(&notice.body))
    return handle_extensions(update->extensions, now);
  if (std::holds_alternative<graphsync::ResponseEnded>(notice.body))
    unadmitted_.erase(notice.request);
  const Responses::End end = responses_.handle_notice(notice, now);
  if (is_ending()) return;
  if (end.lost) fail_attempt(*end.lost, now);
  if (end.status) record_.info.progress.total_bytes.reset();
  if (end.status == graphsync::Status::completed_full) return finish_data(now);
  if (!end.status && !end.refusal) return;
  // The status has told the peer, which may still be storing what came.
  peer_knows_of_end_ = !end.refusal || end.refusal->code != ErrorCode::cancelled;
  transfer_->fail_with(
      end.refusal.value_or(transfer::partial_error(transfer_->missing, transfer_->skipped)), now);
}

void InboundPull::handle_saved(Instant now) {
  Channel::handle_saved(now);
  responses_.dismiss_if_finished(now);
}

void InboundPull::report_failure(fetch::Failed failure, Instant /*now*/) {
  transfer_->supervisor().handle_failed(0, std::move(failure));
}

void InboundPull::disconnect(const std::optional<Error>& stall, Instant now) {
  if (!stall) return;
  unadmitted_.clear();
  responses_.dismiss(graphsync::Status::cancelled, *stall, now);
  fail_attempt(*stall, now);
}

fetch::Activity InboundPull::activity() const {
  fetch::Activity activity = responses_.activity();
  activity.link = link_stats();
  return activity;
}

transfer::Channel::Status InboundPull::status() const {
  Status status = responses_.status();
  status.waiting_on = waiting_on_terms();
  if (!status.waiting_on && !has_work() && !responses_.serves_parts())
    status.waiting_on = WaitingOn::restart;
  return status;
}

}  // namespace dagferry::datatransfer
