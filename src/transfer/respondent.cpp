// The responder's side of the data: answers, requests, restarts and the end.
#include "transfer/respondent.hpp"

#include "base/text.hpp"
#include "transfer/vouchers.hpp"

namespace dagferry::transfer {

using graphsync::Reason;

Message refusal_of(const Message& opening, const Reason& reason) {
  return {.type = opening.type, .wire_id = opening.wire_id, .voucher = as_voucher(reason)};
}

Voucher Respondent::as_stored(const Voucher& voucher) const {
  return without_token(voucher, record_.info.peer,
                       services_->host.key().public_key().peer_id().to_string());
}

bool Respondent::fits(const Message& opening) const {
  const TransferInfo& info = record_.info;
  return opening.is_pull == info.is_pull && opening.root == info.root &&
         opening.selector == info.selector && opening.voucher &&
         as_stored(*opening.voucher) == info.vouchers.front();
}

void Respondent::handle_message(net::ConnectionId connection, const Message& message, Instant now) {
  if (record_.is_ending()) return;
  touch();
  if (message.type == Message::Type::cancel) {
    unanswered_.reset();
    end_by_peer(reason_in(message.voucher), now);
  } else if (message.opens() && (!fits(message) || message.is_pull)) {
    services_->messenger.send(
        connection, id(),
        refusal_of(message,
                   Reason::of({ErrorCode::rejected, "it differs from the channel of that ID"})));
  } else if (message.opens()) {
    handle_opening(connection, message, now);
  } else if (message.type != Message::Type::voucher) {
    set_peer_paused(message.paused, now);
  } else if (message.voucher && record_.has_custom_voucher) {
    if (const auto fit = check_voucher(*message.voucher);
        !fit || new_vouchers_.size() == vouchers_kept) {
      return fail_with({ErrorCode::limit,
                        fit ? "vouchers come faster than they are validated" : fit.error().message},
                       now);
    }
    new_vouchers_.push_back(as_stored(*message.voucher));
  }
}

void Respondent::handle_asked(RequestId request, const graphsync::RequestReceived& asked,
                              const Message& message, Instant now) {
  touch();
  if (message.opens() && !fits(message)) {
    const Reason reason =
        Reason::of({ErrorCode::rejected, "it differs from the channel of that ID"});
    services_->engine.responder().dismiss(request, graphsync::Status::failed_unknown, reason,
                                          as_answer_extensions(refusal_of(message, reason)), now);
    return;
  }
  if (!take_request(request, asked, now)) {
    if (!journaled_ && !unanswered_)
      fail_with({ErrorCode::rejected, "the request is not the channel's"}, now, false);
    return;
  }
  wake(now);
  admitted_ = awaits_restart_ = record_.finalizing = wants_final_check_ = false;
  if (message.opens()) return handle_opening(asked.connection, message, now);
  // Go resumes with a new request that carries an update.
  wants_opening_check_ = wants_opening_check_ || !validated_;
  handle_message(asked.connection, message, now);
}

void Respondent::handle_opening(net::ConnectionId connection, const Message& message, Instant now) {
  wake(now);
  const bool is_duplicate =
      message.type == Message::Type::open && journaled_ && connection_ == connection;
  if (is_duplicate && !message.is_pull) return;
  if (journaled_ && !is_duplicate) {
    // An initiator that was paused takes up its transfer with a restart too.
    if (!record_.peer_paused) count_restart();
    note(TransferEvent::restart, now);
  }
  // A sender that awaits our Complete asks for it with a restart. What it has sent may be waiting
  // for our disk, and would be lost with the leg.
  const bool keeps_leg = connection_ == connection && !awaits_restart_ && standing_.on_wire &&
                         services_->engine.wire().status(connection).is_decoding;
  set_connection(connection);
  set_peer_paused(false, now);
  trouble_.reset();
  awaits_restart_ = false;
  // It would now reach the new attempt, and end that.
  withdraw(Message::Type::restart_existing);
  // One answer serves all the openings that come while the validator is thinking.
  wants_opening_check_ = wants_opening_check_ || !unanswered_;
  unanswered_ = message.type;
  if (!record_.is_receiver() || keeps_leg) return;
  leg_is_current_ = false;
  services_->engine.requester().drop_leg(request_, now);
}

void Respondent::restart(Reply reply, Instant now) {
  if (!connection_) set_connection(services_->host.find_connection(peer_));
  if (!connection_) {
    return reply(fail(ErrorCode::disconnected,
                      "only the peer can restart transfer {}, and it is not connected", id()));
  }
  if (!record_.is_ending()) ask_for_restart(now);
  when_saved(std::move(reply));
}

void Respondent::ask_for_restart(Instant now) {
  awaits_restart_ = true;
  step_at_ = now + record_.monitor.stall_interval;
  if (record_.is_receiver()) services_->engine.requester().drop_leg(request_, now);
  Message message = message_of(Message::Type::restart_existing);
  message.is_request = true;
  message.initiator = peer_.multihash();
  message.responder = services_->host.key().public_key().peer_id().multihash();
  post(std::move(message));
}

void Respondent::handle_stall(Error error, Instant now) {
  dismiss_response(graphsync::Status::cancelled, Reason::of(error), now);
  trouble_ = std::move(error);
}

void Respondent::handle_trouble(Instant now) {
  const Error trouble = *std::exchange(trouble_, std::nullopt);
  if (!journaled_ || std::exchange(awaits_restart_, true)) return;
  if (connection_) {
    if (count_trouble(trouble, now)) ask_for_restart(now);
    return;
  }
  record_.info.error = trouble;
  note(TransferEvent::disconnected, now, trouble.message);
}

void Respondent::advance(Instant now) {
  // Its peer gave up before we had decided.
  if (!journaled_ && (!connection_ || (record_.info.is_pull && request_ == 0))) {
    return fail_with({ErrorCode::interrupted, "the peer has gone"}, now, false);
  }
  if (trouble_) handle_trouble(now);
  // An initiator that is paused, or in mid-attempt, passes over our request. So we ask again.
  if (!awaits_restart_ || !connection_) step_at_ = never;
  if (step_at_ <= now && !record_.peer_paused) ask_for_restart(now);
  const bool at_limit = is_at_limit() && !record_.data_done;
  if (at_limit && !was_at_limit_) {
    wants_limit_check_ = true;
    note(TransferEvent::data_limit_exceeded, now, format_size(record_.info.transferred_bytes));
  }
  was_at_limit_ = at_limit;
  validate_next(now);
  if (record_.is_ending() || !validated_ || wants_opening_check_ || (validating_ && unanswered_) ||
      !is_saved())
    return;

  answer(now);
  tell_of_pause();
  if (record_.info.is_pull) {
    services_->engine.responder().allow(request_, allowance(), now);
  } else if (!record_.data_done) {
    receive(now);
  }
}

// Go sends a push's acceptance only with its request. Ours goes at once, since the request may
// have to wait, or may never be needed.
void Respondent::answer(Instant now) {
  Extensions extensions;
  if (unanswered_) {
    const Message acceptance =
        verdict(*std::exchange(unanswered_, std::nullopt), std::exchange(opening_result_, {}));
    told_paused_ = acceptance.paused;
    if (record_.info.is_pull) {
      extensions = as_answer_extensions(acceptance);
    } else {
      post(acceptance);
    }
    if (record_.finalizing) {
      wants_final_check_ = true;
      touch();
    }
  }
  if (!record_.info.is_pull || request_ == 0 || std::exchange(admitted_, true)) return;
  services_->engine.responder().admit(
      request_,
      {.extensions = std::move(extensions),
       .source = store_ ? std::make_unique<storage::ApplicationStore>(store_) : nullptr,
       .proof = proof_in(record_.info.vouchers.front()),
       // Our own voucher is good for all that is shared.
       .root_only = record_.has_custom_voucher || record_.info.protocol == Protocol::filecoin,
       .paused = record_.user_paused,
       .allowance = allowance()},
      now);
}

void Respondent::receive(Instant now) {
  services_->engine.requester().allow(request_, allowance(), now);
  if (awaits_restart_ || !connection_) {
    if (request_ == 0) slot_ = nullptr;
    // What has arrived is stored first.
    const bool is_resting = request_ != 0 && !standing_.on_wire && standing_.busy_since == never;
    if (is_resting) stop_download(now);
    return;
  }
  if (is_paused_by_us()) {
    slot_ = nullptr;
    return;
  }
  if ((request_ != 0 && !standing_.wants_leg) || !has_slot()) return;
  const graphsync::Subrequest pass{.channel = record_.info.wire_id};
  if (request_ != 0 && standing_.wants_sources) {
    ran_errands_ = ran_errands_ || !standing_.awaits_attributes;
    leg_is_current_ = attach_source(pass, now);
    return;
  }
  if (request_ != 0) {
    ran_errands_ = false;
    leg_is_current_ = open_leg(as_request_extensions(verdict(Message::Type::update)), pass, now);
    return;
  }
  auto setup = services_->config.make_fetch(record_, store_);
  if (!setup) return fail_with(setup.error(), now);
  if (!record_.has_custom_voucher && offers_subrequests(record_.info.vouchers.front()))
    setup->download.errands = graphsync::Errands::if_overlap;
  start_download(*std::move(setup), allowance(), now);
}

void Respondent::handle_setback(const graphsync::Setback& setback, Instant now) {
  if (!leg_is_current_ || awaits_restart_ || setback.while_idle) return;
  const auto& reason = setback.reason;
  if (reason && reason->code == to_string(ErrorCode::cancelled)) return end_by_peer(reason, now);
  if (!may_pass(setback, true)) return fail_with(setback.error, now);
  if (!trouble_) trouble_ = setback.error;
}

void Respondent::handle_fetched(Outcome outcome, Instant now) {
  if (outcome.error) return fail_with(*std::move(outcome.error), now);
  slot_ = nullptr;
  if (record_.partial) {
    const Skipped told = outline_of(skipped_);
    Reason reason = Reason::of(partial_error(missing_, told));
    reason.skipped = told;
    post({.type = Message::Type::complete,
          .wire_id = record_.info.wire_id,
          .voucher = as_voucher(reason)});
    return fail_with(partial_error(missing_, skipped_), now, false);
  }
  // The parting lists every block, which can be far more than the changes were.
  if (!standing_.leg_finished && !ran_errands_) send_parting(verdict(Message::Type::update), now);
  finish_data(now);
}

void Respondent::handle_served(const graphsync::ResponseEnded& served, Instant now) {
  if (served.error && !trouble_) trouble_ = fail("cannot send to the peer", *served.error).error();
  if (!served.status || fail_if_refused(served, now) ||
      *served.status >= graphsync::Status::rejected)
    return;
  if (*served.status == graphsync::Status::completed_full) return finish_data(now);
  // The status has told the peer, which may still be storing what came.
  fail_with(partial_error(missing_, skipped_), now, false);
}

void Respondent::finish_data(Instant now) {
  note_data_done(now);
  if (!record_.info.requires_finalization) {
    post(verdict(Message::Type::complete));
    return complete(now);
  }
  record_.finalizing = wants_final_check_ = true;
  note(TransferEvent::begin_finalizing, now);
}

void Respondent::tell_of_end(const std::optional<Reason>& reason) {
  if (!unanswered_ || record_.info.is_pull) return Channel::tell_of_end(reason);
  post(refusal_of(message_of(*unanswered_),
                  reason.value_or(Reason::of({ErrorCode::cancelled, "it was cancelled"}))));
}

bool Respondent::is_paused_by_us() const {
  return Channel::is_paused_by_us() || record_.force_pause || (is_at_limit() && !record_.data_done);
}

std::optional<WaitingOn> Respondent::role_waits_on() const {
  if (validating_) return WaitingOn::decision;
  if (record_.peer_paused && request_ == 0) return WaitingOn::peer_pause;
  if (awaits_restart_ || !connection_) return WaitingOn::restart;
  if (record_.finalizing || record_.force_pause || is_at_limit()) return WaitingOn::voucher;
  return record_.info.is_pull && request_ == 0 ? std::optional(WaitingOn::restart) : std::nullopt;
}

}  // namespace dagferry::transfer
