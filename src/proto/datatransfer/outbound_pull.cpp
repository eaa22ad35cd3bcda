#include "proto/datatransfer/outbound_pull.hpp"

#include "ipld/dag_cbor.hpp"
#include "proto/datatransfer/vouchers.hpp"

namespace dagferry::datatransfer {

OutboundPull::OutboundPull(Context& context, transfer::Transfer& transfer, net::PeerId peer,
                           std::unique_ptr<transfer::Record> private_record)
    : Channel(context, transfer, std::move(peer), std::move(private_record)),
      ReceivingChannel(context) {
  // We cannot make a voucher like the application's for another root.
  capabilities_.blocks = !record_.has_custom_voucher;
}

bool OutboundPull::parts_need_channels() const {
  return has_channel() && (record_.wanted_protocol != Protocol::automatic ||
                           record_.info.protocol == Protocol::filecoin || serves_only_channels_);
}

fetch::Capabilities OutboundPull::capabilities() const {
  fetch::Capabilities capabilities = capabilities_;
  if (parts_need_channels()) capabilities.in_flight_max = 1;
  return capabilities;
}

bool OutboundPull::is_known_to_peer() const {
  return OutboundChannel::is_known_to_peer() || (has_channel() && has_unanswered_parts_);
}

void OutboundPull::request(const fetch::Request& request, Instant now) {
  if (!is_attached()) return;
  if (std::holds_alternative<fetch::Attributes>(request.shape))
    return send(request, {}, {proof()}, now);
  if (!unsent_.empty() || !try_send(request, now)) unsent_.push_back(request);
}

void OutboundPull::cancel(RequestId request, Instant now) {
  std::erase_if(unsent_, [request](const fetch::Request& one) { return one.id == request; });
  Requester::cancel(request, now);
  if (has_requests() || stage_ != Stage::sent) return;
  stage_ = Stage::unsent;
  step_at_ = never;
}

bool OutboundPull::try_send(const fetch::Request& request, Instant now) {
  const bool is_stream = std::holds_alternative<fetch::RestOfWalk>(request.shape);
  const TransferInfo& info = record_.info;
  if (!has_channel()) {
    if (!transfer_->is_saved()) return false;
    if (is_stream || stage_ == Stage::unsent) stage_ = Stage::sent;
    send(request, {}, {proof()}, now);
    return true;
  }
  const bool is_part = !is_stream || request.root != info.root;
  if (is_part && !parts_need_channels()) {
    if (!has_requests() && !prepare_wire(info.root, info.selector)) return false;
    send_part(request, now);
    return true;
  }
  const DagCbor selector = ipld::dag_cbor::encode(query_of(request).syntax);
  if (has_requests() || !prepare_wire(request.root, selector)) return false;
  channel_request_ = request.id;
  channel_part_ = is_part ? std::optional(request.root) : std::nullopt;
  // A stream that follows our probes goes on in their channel, and is no restart.
  const bool follows_parts = std::exchange(counts_parts_, false) && is_accepted_;
  const Message opening =
      begin_opening(request.root, selector, !wire_is_fresh_ && !follows_parts, now);
  send(request, as_request_extensions(opening), {}, now);
  return true;
}

void OutboundPull::send_part(const fetch::Request& request, Instant now) {
  const TransferInfo& info = record_.info;
  Extensions extensions;
  channel_request_ = 0;
  channel_part_.reset();
  if (stage_ == Stage::unsent) stage_ = Stage::sent;
  if (counts_parts_ && is_accepted_) {
    extensions = as_part_extensions(info.wire_id);
  } else if (!ignores_part_names_) {
    has_unanswered_parts_ = true;
    sent_restart_ = !wire_is_fresh_;
    extensions = as_part_extensions(opening_of(info.root, info.selector, sent_restart_));
  }
  send(request, std::move(extensions), {proof()}, now);
}

void OutboundPull::advance(Instant now) {
  if (is_data_done() && !record_.finalizing) {
    // All is verified, so the responder's word is only a courtesy.
    if (record_.peer_complete || !connection_ || stage_ != Stage::answered || now >= step_at_)
      transfer_->complete(now);
    return;
  }
  OutboundChannel::advance(now);
  while (!unsent_.empty() && try_send(unsent_.front(), now)) unsent_.pop_front();
  // The responder wants a last voucher, and needs the channel open again for that.
  const TransferInfo& info = record_.info;
  if (!is_data_done() || stage_ != Stage::unsent || !is_attached() || !transfer_->has_slot() ||
      !prepare_wire(info.root, info.selector))
    return;
  send_completion_request(begin_opening(info.root, info.selector, !wire_is_fresh_, now), now);
  stage_ = Stage::answered;
  transfer_->touch();
}

void OutboundPull::on_response(const Open& request, const graphsync::Response& response,
                               Instant now) {
  const std::uint64_t opening = openings_;
  ReceivingChannel::on_response(request, response, now);
  if (is_ending() || opening != openings_) return;
  if (request.id != channel_request_ && is_accepted_ && std::exchange(has_unanswered_parts_, false))
    counts_parts_ = true;
  if (!has_channel() && stage_ == Stage::sent) {
    stage_ = Stage::answered;
    transfer_->note_acceptance(now);
  }
  const bool lacks_root = response.status == graphsync::Status::failed_not_found;
  if (!has_channel() || (response.entries.empty() && !lacks_root)) return;
  note_entries(request, lacks_root || response.entries.front().action == graphsync::Action::missing,
               now);
}

// Data counts as acceptance. Without a verdict, though, the peer has ignored the channel.
void OutboundPull::note_entries(const Open& request, bool is_lack, Instant now) {
  const bool has_verdict = std::exchange(stage_, Stage::answered) != Stage::sent;
  bool leaves_channel = !has_verdict && !record_.started;
  if (request.id == channel_request_) {
    // Only dagferry confirms a pause, and it serves plain requests to whoever may open a channel.
    if (request.is_stream && !request.can_pause) serves_only_channels_ = true;
    if (private_record_) record_.started = true;
  } else if (counts_parts_) {
    return;
  } else {
    has_unanswered_parts_ = false;
    ignores_part_names_ = true;
    // A peer that has given nothing may keep its blocks for those who open a channel.
    if (is_lack && !has_served_parts_) return use_channels_for_parts(now);
    has_served_parts_ = true;
    leaves_channel = !request.is_probe;
  }
  if (!leaves_channel) return;
  if (record_.wanted_protocol != Protocol::automatic) {
    return give_up(
        {ErrorCode::unsupported, "the peer does not speak data-transfer; try --protocol graphsync"},
        now);
  }
  if (request.id != channel_request_ && !record_.wire_spent) post_cancel(std::nullopt);
  record_.info.protocol = Protocol::graphsync;
  record_.info.vouchers.clear();
}

void OutboundPull::use_channels_for_parts(Instant now) {
  has_unanswered_parts_ = false;
  serves_only_channels_ = true;
  drop_opening(now);
}

void OutboundPull::on_walk_finished(RequestId request) {
  if (request == channel_request_) record_.wire_spent = true;
}

void OutboundPull::on_refused(const Open& request, const graphsync::Refusal& refusal, Instant now) {
  const auto& reason = refusal.reason;
  const bool has_own_channel = has_channel() && request.id == channel_request_;
  if (reason && reason->is(ErrorCode::cancelled)) return give_up(error_of_peer(reason), now);
  Error error = refusal.error();
  if (refusal.is_retryable(has_own_channel && transfer_->record().accepted))
    return fail_attempt(error, true, now);
  if (has_channel() && !has_own_channel && !counts_parts_) return use_channels_for_parts(now);
  // Go fails a request whose message it cannot read, and gives no verdict.
  const bool is_unanswered =
      stage_ == Stage::sent && refusal.status == graphsync::Status::failed_unknown;
  if (is_unanswered && fall_back(error.message, now)) return;
  if (transfer_->record().info.transferred_bytes == 0) error.message += refusals_;
  // The status has ended the channel, unless it was of one part among many.
  peer_knows_of_end_ = !counts_parts_;
  fail_attempt(error, false, now);
}

bool OutboundPull::ask_otherwise(const std::string& why, bool by_validator, Instant now) {
  // Boost refuses a deal for a root that it lacks.
  const bool is_deal = record_.info.protocol == Protocol::filecoin && by_validator;
  const bool is_hole = channel_part_ && (*channel_part_ != record_.info.root || !is_alone());
  if (!is_hole || !(is_deal || (record_.started && record_.wire_spent))) return fall_back(why, now);
  end_requests(fetch::Ended::How::dont_have,
               Error{ErrorCode::not_found, "the peer refused a transfer of it: " + why}, now);
  drop_opening(now);
  return true;
}

bool OutboundPull::fall_back(const std::string& refusal, Instant now) {
  Protocol& protocol = record_.info.protocol;
  if (record_.wanted_protocol != Protocol::automatic || !has_channel() || record_.started)
    return false;
  const std::string line = fmt::format("{} was refused: {}", to_string(protocol), refusal);
  refusals_ += "; " + line;
  note(TransferEvent::open, now, line);
  drop_opening(now);
  if (!std::exchange(record_.wire_spent, true)) post_cancel(std::nullopt);
  has_unanswered_parts_ = false;
  protocol = protocol == Protocol::data_transfer ? Protocol::filecoin : Protocol::graphsync;
  renew_wire(record_.info.root, record_.info.selector);
  return true;
}

void OutboundPull::on_opening_dropped(Instant now) {
  end_requests(fetch::Ended::How::dropped, std::nullopt, now);
  for (const fetch::Request& request : std::exchange(unsent_, {}))
    emit(fetch::Ended{request.id, fetch::Ended::How::dropped});
}

void OutboundPull::handle_failure(const Error& error, Instant now) {
  fail_attempt(error, graphsync::is_retryable(error), now);
}

// The last responses may still be in decoding. GraphSync reports the loss after those.
void OutboundPull::handle_disconnected(const Error& /*error*/, Instant /*now*/) {
  set_connection(std::nullopt);
  transfer_->touch();
}

void OutboundPull::disconnect(const std::optional<Error>& stall, Instant now) {
  detach(now);
  hang_up(stall, now);
  clear_events();
}

bool OutboundPull::handle_fetched(Outcome& outcome, Instant now) {
  if (outcome.error) {
    if (transfer_->record().info.transferred_bytes == 0) outcome.error->message += refusals_;
    return false;
  }
  const bool is_partial = outcome.status == Outcome::Status::partial;
  if (is_partial && counts_parts_) return false;
  if (!is_known_to_peer() || (!is_partial && !connection_)) return false;
  if (record_.wire_spent ? is_partial || !is_alone() : is_partial || !record_.has_custom_voucher) {
    // A peer that has not reached the end of a walk cannot tell that we need no more.
    if (counts_parts_ && !record_.wire_spent) {
      post(message_of(Message::Type::complete));
    } else if (!record_.wire_spent) {
      post_cancel(std::nullopt);
    }
    peer_knows_of_end_ = true;
    return false;
  }
  // A Complete for an opening of an earlier run or connection will not come again.
  if (stage_ == Stage::unsent) return record_.finalizing;
  if (!record_.wire_spent)
    send_completion_request(opening_of(record_.info.root, record_.info.selector, true), now);
  stage_ = Stage::answered;
  step_at_ = now + record_.monitor.stall_interval;
  return true;
}

transfer::Channel::Status OutboundPull::status() const {
  return {.waiting_on = unsent_.empty() ? waiting_on_opening() : WaitingOn::connection,
          .is_paused_by_peer = is_paused_by_peer()};
}

}  // namespace dagferry::datatransfer
