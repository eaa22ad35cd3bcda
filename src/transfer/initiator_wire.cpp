// The initiator's side of the conversation: wire IDs, protocols, verdicts and vouchers.
#include "base/text.hpp"
#include "ipld/block.hpp"
#include "transfer/initiator.hpp"
#include "transfer/vouchers.hpp"

namespace dagferry::transfer {

using graphsync::Reason;

std::string Initiator::scope_of(const Cid& root, const DagCbor& selector) {
  Bytes both = to_bytes(root.bytes());
  append(both, selector);
  const auto hash = ipld::sha256(both);
  return to_hex(ByteView(hash).first(12));
}

// A channel serves one root and selector, once. A hole in the output, or a DAG that goes on below
// a cut, takes another.
void Initiator::renew_wire(const Cid& root, const DagCbor& selector) {
  TransferInfo& info = record_.info;
  if (!record_.wire_spent && info.wire_id != 0) tell_of_end(std::nullopt);
  // Below 2^63, which is all that older Go peers can read.
  set_wire(peer_, std::max<std::uint64_t>(services_->random() >> 1U, 1));
  record_.wire_scope = scope_of(root, selector);
  record_.wire_spent = record_.peer_complete = record_.finalizing = record_.peer_paused = false;
  wire_is_fresh_ = true;
  told_paused_ = false;
  if (!record_.has_custom_voucher) {
    const Voucher own = info.is_pull ? own_voucher() : info.vouchers.front();
    info.vouchers = {info.is_pull && info.protocol == Protocol::filecoin
                         ? filecoin::proposal(info.wire_id, root, selector)
                         : with_proof(own, record_.credential_for(peer_.to_string()))};
  }
  save();
}

Message Initiator::opening_message(const Cid& root, const DagCbor& selector) {
  sent_restart_ = !std::exchange(wire_is_fresh_, false);
  Message message = message_of(sent_restart_ ? Message::Type::restart : Message::Type::open);
  message.is_pull = record_.info.is_pull;
  message.root = root;
  message.selector = selector;
  message.voucher = record_.info.vouchers.front();
  return message;
}

void Initiator::handle_message(net::ConnectionId /*connection*/, const Message& message,
                               Instant now) {
  if (record_.is_ending() || !has_channel()) return;
  touch();
  if (message.type == Message::Type::restart_existing) {
    // While an attempt is under way, this is about the one before it.
    if (stage_ != Stage::answered || trouble_ || record_.user_paused) return;
    abandon_attempt(now);
    trouble_ = make_error(ErrorCode::timeout, "the peer asked for a restart");
  } else if (message.type == Message::Type::cancel) {
    if (record_.info.is_pull && record_.data_done && !record_.finalizing) return complete(now);
    const auto reason = reason_in(message.voucher);
    if (!reason || !is_retryable(*reason)) return end_by_peer(reason, now);
    record_.wire_spent = true;
    record_.finalizing = false;
    if (stage_ == Stage::backing_off) return;
    abandon_attempt(now);
    trouble_ = peer_failure(*reason);
  } else if (message.is_verdict()) {
    handle_verdict(message, now);
  } else {
    set_peer_paused(message.paused, now);
  }
}

void Initiator::handle_verdict(const Message& message, Instant now) {
  if (message.voucher && !reason_in(message.voucher) && check_voucher(*message.voucher)) {
    add_voucher(record_.info.voucher_results, *message.voucher);
    note(TransferEvent::new_voucher_result, now, escape(message.voucher->type));
    has_new_result_ = record_.has_custom_voucher;
  }
  const bool is_free_retrieval = record_.info.protocol == Protocol::filecoin;
  if (!message.accepted ||
      (is_free_retrieval && message.voucher && filecoin::obstacle_in(*message.voucher))) {
    return handle_refusal(message, now);
  }
  if (stage_ == Stage::sent) stage_ = Stage::answered;
  note_acceptance(now);
  if (message.type != Message::Type::complete) {
    if (!record_.finalizing) set_peer_paused(message.paused, now);
    return;
  }
  // Complete can overtake the last blocks, and even the acceptance.
  if (record_.peer_complete || (message.paused && record_.finalizing)) return;
  record_.finalizing = message.paused;
  record_.peer_complete = !message.paused;
  record_.wire_spent = record_.info.is_pull;
  if (message.paused && !record_.info.is_pull && request_ == 0) note_data_done(now);
  note(message.paused ? TransferEvent::responder_begins_finalization
                      : TransferEvent::responder_completes,
       now);
}

void Initiator::handle_refusal(const Message& message, Instant now) {
  const auto reason = reason_in(message.voucher);
  const bool answers_opening = message.opens() && stage_ == Stage::sent;
  record_.wire_spent = !message.accepted;
  if (reason && reason->code == to_string(ErrorCode::cancelled)) return end_by_peer(reason, now);
  if (reason && reason->code == to_string(ErrorCode::not_found) &&
      message.type == Message::Type::complete) {
    if (!record_.is_receiver()) skipped_ = reason->skipped;
    return finish_partial(now, reason->message);
  }
  if (reason && is_retryable(*reason)) {
    abandon_attempt(now);
    trouble_ = peer_failure(*reason);
    return;
  }
  // Go refuses, without a word, to restart a channel that it never saw or that it has finished.
  if (answers_opening && sent_restart_ && !message.voucher) {
    note(TransferEvent::open, now, "the peer would not restart its channel, so we open a new one");
    record_.finalizing = false;
    return abandon_attempt(now);
  }
  std::string why = "it gave no reason";
  if (message.voucher) {
    why = reason ? reason->message
                 : filecoin::obstacle_in(*message.voucher)
                       .value_or("its reason is a voucher result of type " +
                                 quote(message.voucher->type));
  }
  if (fall_back(why, now)) return;
  fail_refused({ErrorCode::rejected, "the peer rejected the transfer: " + why}, now,
               message.accepted);
}

bool Initiator::fall_back(const std::string& refusal, Instant now) {
  Protocol& protocol = record_.info.protocol;
  if (record_.wanted_protocol != Protocol::automatic || protocol == Protocol::graphsync ||
      record_.started)
    return false;
  const std::string line = fmt::format("{} was refused: {}", to_string(protocol), refusal);
  refusals_ += "; " + line;
  note(TransferEvent::open, now, line);
  abandon_attempt(now);
  if (!std::exchange(record_.wire_spent, true)) tell_of_end(std::nullopt);
  protocol = protocol == Protocol::data_transfer ? Protocol::filecoin : Protocol::graphsync;
  renew_wire();
  return true;
}

void Initiator::fail_refused(Error error, Instant now, bool tell_peer) {
  if (record_.info.transferred_bytes == 0) error.message += refusals_;
  fail_with(std::move(error), now, tell_peer);
}

void Initiator::handle_setback(const graphsync::Setback& setback, Instant now) {
  if (sources_) return sources_->handle_setback(setback, now);
  // In the other stages, it is of a leg that we have given up.
  if (setback.while_idle || (stage_ != Stage::sent && stage_ != Stage::answered)) return;
  const auto& reason = setback.reason;
  if (reason && reason->code == to_string(ErrorCode::cancelled)) return end_by_peer(reason, now);
  if (may_pass(setback, is_known_to_peer() && record_.accepted)) {
    if (!trouble_) trouble_ = setback.error;
    return;
  }
  // Go fails a request whose message it cannot read, and gives no verdict.
  const bool is_unanswered =
      stage_ == Stage::sent && setback.status == graphsync::Status::failed_unknown;
  if (is_unanswered && fall_back(setback.error.message, now)) return;
  fail_refused(setback.error, now, setback.error.code == ErrorCode::protocol);
}

void Initiator::handle_standing(const graphsync::RequestStatus& standing, Instant now) {
  if (!record_.is_receiver()) return;
  if (standing.leg_finished && !standing_.leg_finished) record_.wire_spent = true;
  // The accept deadline starts with the first request, however long our own check takes.
  if (never_asked_ && standing.advances > standing_.advances) renew_deadline(now);
  if (standing.runs_errands && has_channel()) leave_channel();
  if (stage_ != Stage::sent || standing.wants_leg) return;
  if (record_.info.protocol == Protocol::graphsync && standing.answered) {
    stage_ = Stage::answered;
    note_acceptance(now);
  }
  if (!standing.has_entries) return;

  // Data counts as acceptance. Without a verdict, though, the peer has ignored the channel.
  stage_ = Stage::answered;
  if (record_.info.protocol == Protocol::graphsync || record_.started) return;
  if (record_.wanted_protocol != Protocol::automatic) {
    return fail_with(make_error(ErrorCode::unsupported,
                                "the peer does not speak data-transfer; try --protocol graphsync"),
                     now, false);
  }
  record_.info.protocol = Protocol::graphsync;
  record_.info.vouchers.clear();
}

void Initiator::handle_asked(RequestId request, const graphsync::RequestReceived& asked,
                             const Message& message, Instant now) {
  touch();
  if (!take_request(request, asked, now)) return;
  stage_ = Stage::answered;
  step_at_ = never;
  handle_message(asked.connection, message, now);
  if (record_.is_ending() || request_ != request) return;
  note_acceptance(now);
  services_->engine.responder().admit(
      request, {.source = make_source(), .paused = record_.user_paused}, now);
}

void Initiator::handle_subrequest(RequestId request, const graphsync::RequestReceived& asked,
                                  Instant now) {
  touch();
  stage_ = Stage::answered;
  step_at_ = never;
  note_acceptance(now);
  take_subrequest(request, asked, make_source(), now);
}

std::unique_ptr<storage::BlockSource> Initiator::make_source() const {
  if (store_) return std::make_unique<storage::ApplicationStore>(store_);
  return services_->config.make_push_source();
}

void Initiator::send_voucher(Voucher voucher, Reply reply, Instant now) {
  Result<void> sendable = check_voucher(voucher);
  if (sendable && !record_.has_custom_voucher) {
    sendable = fail(ErrorCode::invalid_argument,
                    "transfer {} was not opened with a voucher of yours", id());
  } else if (sendable && record_.vouchers_owed + 1 >= vouchers_kept) {
    sendable = fail(ErrorCode::busy,
                    "the earlier vouchers of transfer {} have not reached the peer", id());
  }
  if (!sendable) return reply(sendable);
  note(TransferEvent::new_voucher, now, escape(voucher.type));
  add_voucher(record_.info.vouchers, std::move(voucher));
  ++record_.vouchers_owed;
  save();
  when_saved(std::move(reply));
}

// A voucher that was lost with its connection is sent again after the restart.
void Initiator::exchange_vouchers() {
  const std::vector<Voucher>& vouchers = record_.info.vouchers;
  if (record_.vouchers_owed > 0 && !sending_voucher_ && connection_ && stage_ == Stage::answered &&
      !trouble_) {
    Message message = message_of(Message::Type::voucher);
    message.voucher = vouchers.at(vouchers.size() -
                                  std::min<std::size_t>(record_.vouchers_owed, vouchers.size()));
    sending_voucher_ = true;
    post(std::move(message), while_alive([this](const Result<void>& delivered) {
           sending_voucher_ = false;
           if (delivered) {
             --record_.vouchers_owed;
             save();
           } else if (!trouble_) {
             trouble_ = fail("cannot send a voucher", delivered.error()).error();
           }
         }));
  }
  if (!has_new_result_ || asking_policy_ || !services_->config.policy) return;
  has_new_result_ = false;
  asking_policy_ = true;
  const auto answer = std::make_shared<std::optional<Voucher>>();
  services_->config.run({[policy = services_->config.policy, info = describe(), answer] {
                           *answer = policy->on_voucher_result(info);
                         },
                         while_alive([this, answer](Instant now) {
                           asking_policy_ = false;
                           if (!*answer || record_.is_ending()) return;
                           send_voucher(
                               std::move(**answer),
                               [this, now](const Result<void>& sent) {
                                 if (!sent && sent.error().code == ErrorCode::invalid_argument)
                                   fail_with(sent.error(), now);
                               },
                               now);
                         })});
}

}  // namespace dagferry::transfer
