#include "proto/datatransfer/inbound_pull.hpp"

#include "proto/datatransfer/vouchers.hpp"
#include "transfer/errors.hpp"

namespace dagferry::datatransfer {

// Only the receiver knows when it has asked for its last part.
void InboundPull::handle_message(net::ConnectionId connection, const Message& message,
                                 Instant now) {
  if (message.type != Message::Type::complete || !serves_parts_)
    return InboundChannel::handle_message(connection, message, now);
  if (is_ending() || !transfer_->is_journaled()) return;
  transfer_->note_data_done(now);
  transfer_->complete(now);
}

void InboundPull::handle_request(RequestId request, const graphsync::RequestReceived& received,
                                 const Message& message, Instant now) {
  transfer_->touch();
  if (message.opens() && !fits(message))
    return refuse_request(*context_, request, message, differing_opening_error(), now);
  if (!take_root(request, received, now)) return;
  unadmitted_ = {{request, message.opens()}};
  if (message.opens()) handle_opening(received.connection, message, now);
  note_request(received.connection, now);
  transfer_->supervisor().handle_connected(0, now);
  // Go resumes with a new request that carries an update.
  if (!message.opens()) handle_message(received.connection, message, now);
}

void InboundPull::handle_part(RequestId request, const graphsync::RequestReceived& received,
                              const Message& message, Instant now) {
  // Our own voucher is good for all that is shared, and no other is.
  if (record_.info.vouchers.front().type != own_voucher_type || (message.opens() && !fits(message)))
    return refuse_request(*context_, request, message, differing_opening_error(), now);
  const bool is_back = awaits_restart_ || connection_ != received.connection;
  if (message.opens() && is_back) handle_opening(received.connection, message, now);
  // A receiver that was paused or interrupted asks for nothing until it goes on.
  if (message.opens()) set_peer_paused(false, now);
  note_request(received.connection, now);
  if (is_back) transfer_->supervisor().handle_connected(0, now);
  take_part(request);
  unadmitted_[request] = message.opens();
}

void InboundPull::serve(std::optional<Message> acceptance, Instant now) {
  apply_limits(now);
  for (const auto& [request, has_opening] : std::exchange(unadmitted_, {})) {
    const bool is_root = request == root_;
    // A receiver that asks for parts takes only some of the DAG, and does not say how much.
    record_.info.progress.total_bytes = is_root ? pulled_.bytes : std::nullopt;
    graphsync::Responder::Terms terms{
        .proof = proof_in(record_.info.vouchers.front()),
        .root_only = record_.has_custom_voucher || record_.info.protocol == Protocol::filecoin};
    if (has_opening)
      terms.extensions = as_answer_extensions(acceptance.value_or(verdict(Message::Type::open)));
    if (transfer_->store)
      terms.source = std::make_unique<storage::ApplicationStore>(transfer_->store);
    admit(request, std::move(terms), now);
  }
}

void InboundPull::send_refusal(Message refusal, const Error& why, Instant now) {
  if (!unanswered_) return post(std::move(refusal));
  dismiss(graphsync::Status::failed_unknown, why, now, as_answer_extensions(refusal));
}

void InboundPull::handle_notice(const graphsync::Notice& notice, Instant now) {
  if (std::holds_alternative<graphsync::ResponseEnded>(notice.body))
    unadmitted_.erase(notice.request);
  SendingChannel::handle_notice(notice, now);
}

void InboundPull::on_root_sent(bool is_partial, Instant now) {
  record_.info.progress.total_bytes.reset();
  if (!is_partial) return finish_data(now);
  // The status has told the peer, which may still be storing what came.
  give_up(transfer::partial_error(transfer_->missing, transfer_->skipped), now);
}

void InboundPull::disconnect(const std::optional<Error>& stall, Instant now) {
  if (!stall) return;
  unadmitted_.clear();
  dismiss(graphsync::Status::cancelled, *stall, now);
  fail_attempt(*stall, true, now);
}

std::optional<WaitingOn> InboundPull::awaited() const {
  const std::optional<WaitingOn> terms = waiting_on_terms();
  return terms || has_work() || serves_parts_ ? terms : WaitingOn::restart;
}

}  // namespace dagferry::datatransfer
