#include "proto/datatransfer/inbound_channel.hpp"

#include "base/text.hpp"
#include "proto/datatransfer/vouchers.hpp"
#include "transfer/errors.hpp"

namespace dagferry::datatransfer {
namespace {

// A pull that we finished may have lost its tail, and a failure may have passed. So only a cancel
// and a completed push stand.
std::optional<TransferStatus> standing_end(storage::Journal& journal, const TransferInfo& info) {
  const std::optional<TransferInfo> earlier = find_earlier(journal, info.peer, info.wire_id);
  if (!earlier || earlier->root != info.root) return std::nullopt;
  const TransferStatus status = earlier->status;
  const bool stands =
      status == TransferStatus::cancelled || (status == TransferStatus::completed && !info.is_pull);
  return stands ? std::optional(status) : std::nullopt;
}

Result<void> check_result(const Validation& validation) {
  return validation.result ? check_voucher(*validation.result) : Result<void>();
}

}  // namespace

std::optional<TransferInfo> find_earlier(storage::Journal& journal, const std::string& peer,
                                         std::uint64_t wire_id) {
  const auto row = journal.latest_of(transfer::journal_key(peer, wire_id)).value_or(std::nullopt);
  const auto record = row ? transfer::Record::from_row(*row) : std::unexpected(Error());
  return record ? std::optional(record->info) : std::nullopt;
}

InboundChannel::InboundChannel() {
  ++context_->inbound_of[peer_];
  ++context_->inbound;
}

InboundChannel::~InboundChannel() {
  if (--context_->inbound_of.at(peer_) == 0) context_->inbound_of.erase(peer_);
  --context_->inbound;
}

Voucher InboundChannel::as_stored(const Voucher& voucher) const {
  return without_token(voucher, record_.info.peer, context_->self.to_string());
}

bool InboundChannel::fits(const Message& opening) const {
  const TransferInfo& info = record_.info;
  return opening.is_pull == info.is_pull && opening.root == info.root &&
         opening.selector == info.selector && opening.voucher &&
         as_stored(*opening.voucher) == info.vouchers.front();
}

void InboundChannel::handle_message(net::ConnectionId connection, const Message& message,
                                    Instant now) {
  if (is_ending()) return;
  transfer_->touch();
  if (message.type == Message::Type::cancel) {
    give_up(error_of_peer(reason_in(message.voucher)), now);
  } else if (message.opens() && (!fits(message) || message.is_pull)) {
    context_->messenger.send(connection, transfer_->id(),
                             refusal_of(message, graphsync::Reason::of(differing_opening_error())));
  } else if (message.opens()) {
    handle_opening(connection, message, now);
  } else if (message.type != Message::Type::voucher) {
    set_peer_paused(message.paused, now);
  } else if (message.voucher && record_.has_custom_voucher) {
    const Result<void> fit = check_voucher(*message.voucher);
    if (fit && new_vouchers_.size() < transfer::vouchers_kept)
      return new_vouchers_.push_back(as_stored(*message.voucher));
    transfer_->fail_with({ErrorCode::limit, fit ? "vouchers come faster than they are validated"
                                                : fit.error().message},
                         now);
  }
}

void InboundChannel::handle_opening(net::ConnectionId connection, const Message& message,
                                    Instant now) {
  transfer_->wake(now);
  const bool is_known = transfer_->is_journaled();
  const bool is_duplicate =
      message.type == Message::Type::open && is_known && connection_ == connection;
  if (is_duplicate && !message.is_pull) return;
  if (is_known && !is_duplicate) {
    // An initiator that was paused takes up its transfer with a restart too.
    if (!record_.peer_paused) transfer_->count_restart();
    note(TransferEvent::restart, now);
  }
  on_opening(connection, now);
  set_connection(connection);
  set_peer_paused(false, now);
  awaits_restart_ = owes_restart_request_ = false;
  // It would now reach the new attempt, and end that.
  withdraw(Message::Type::restart_existing);
  // One answer serves all the openings that come while the validator is thinking.
  wants_opening_check_ = wants_opening_check_ || !unanswered_;
  unanswered_ = message.type;
}

void InboundChannel::note_request(net::ConnectionId connection, Instant now) {
  transfer_->wake(now);
  transfer_->touch();
  set_connection(connection);
  awaits_restart_ = owes_restart_request_ = record_.finalizing = wants_final_check_ = false;
  wants_opening_check_ = wants_opening_check_ || (!is_validated_ && !unanswered_);
}

void InboundChannel::fail_attempt(const Error& error, bool is_retryable, Instant now) {
  if (!is_retryable) return report_failure({error, false}, now);
  transfer_->touch();
  if (!transfer_->is_journaled() || std::exchange(awaits_restart_, true)) return;
  owes_restart_request_ = connection_.has_value();
  report_failure({.error = error, .is_counted = owes_restart_request_}, now);
  if (connection_) return;
  record_.info.error = error;
  note(TransferEvent::disconnected, now, error.message);
}

Result<void> InboundChannel::request_restart(Instant now) {
  if (!connection_) set_connection(context_->host.find_connection(peer_));
  if (!connection_) {
    return fail(ErrorCode::disconnected,
                "only the peer can restart transfer {}, and it is not connected", transfer_->id());
  }
  if (is_ending()) return {};
  awaits_restart_ = owes_restart_request_ = true;
  report_failure({.is_counted = false}, now);
  ask_for_restart(now);
  return {};
}

void InboundChannel::ask_for_restart(Instant now) {
  if (!std::exchange(owes_restart_request_, false) || !connection_) return;
  step_at_ = now + record_.monitor.stall_interval;
  Message message = message_of(Message::Type::restart_existing);
  message.is_request = true;
  message.initiator = peer_.multihash();
  message.responder = context_->self.multihash();
  post(std::move(message));
}

void InboundChannel::advance(Instant now) {
  // Its peer gave up before we had decided.
  if (!transfer_->is_journaled() && (!connection_ || (record_.info.is_pull && !has_work()))) {
    return give_up({ErrorCode::interrupted, "the peer has gone"}, now);
  }
  // An initiator that is paused, or in mid-attempt, passes over our request. So we ask again.
  if (!awaits_restart_ || !connection_) step_at_ = never;
  if (step_at_ <= now && !record_.peer_paused) {
    owes_restart_request_ = true;
    ask_for_restart(now);
  }
  const bool is_at_limit = record_.is_at_data_limit();
  if (is_at_limit && !was_at_limit_) {
    wants_limit_check_ = true;
    note(TransferEvent::data_limit_exceeded, now, format_size(record_.info.transferred_bytes));
  }
  was_at_limit_ = is_at_limit;
  validate_next(now);
  if (is_ending() || !is_validated_ || wants_opening_check_ || (is_validating_ && unanswered_) ||
      !transfer_->is_saved())
    return;

  std::optional<Message> acceptance;
  if (const auto opening = std::exchange(unanswered_, std::nullopt)) {
    acceptance = verdict(*opening, std::exchange(opening_result_, {}));
    told_paused_ = acceptance->paused;
    wants_final_check_ = wants_final_check_ || record_.finalizing;
    transfer_->touch();
  }
  serve(std::move(acceptance), now);
  tell_of_pause();
}

// Any response but Complete sets the initiator's record of our pause, so each has the true state.
Message InboundChannel::verdict(Message::Type type, std::optional<Voucher> result) const {
  Message message = message_of(type);
  message.accepted = type != Message::Type::update;
  message.paused =
      type == Message::Type::complete ? record_.finalizing : transfer_->is_paused_here();
  message.voucher = std::move(result);
  return message;
}

void InboundChannel::validate_next(Instant now) {
  if (is_validating_) return;
  Occasion occasion = Occasion::finalization;
  if (std::exchange(wants_opening_check_, false)) {
    occasion = transfer_->is_journaled() ? Occasion::restart : Occasion::open;
  } else if (!new_vouchers_.empty()) {
    occasion = Occasion::voucher;
    std::vector<Voucher>& vouchers = record_.info.vouchers;
    note(TransferEvent::new_voucher, now, escape(new_vouchers_.front().type));
    if (vouchers.size() == 1 || vouchers.back() != new_vouchers_.front())
      transfer::add_voucher(vouchers, std::move(new_vouchers_.front()));
    new_vouchers_.erase(new_vouchers_.begin());
  } else if (std::exchange(wants_limit_check_, false)) {
    occasion = Occasion::data_limit;
  } else if (!std::exchange(wants_final_check_, false)) {
    return;
  }

  const Config& config = context_->config;
  const std::string& type = record_.info.vouchers.front().type;
  const auto registered = config.validators.find(type);
  if (registered == config.validators.end())
    return refuse({ErrorCode::rejected, "it knows no voucher of type " + quote(type)}, {}, now);
  auto work = [validator = registered->second, journal = config.journal,
               describe = is_validated_ ? nullptr : config.describe_pull,
               info = transfer_->describe(), occasion] {
    Finding finding;
    if (occasion == Occasion::open) finding.earlier = standing_end(*journal, info);
    if (!finding.earlier) finding.validation = validator->validate(info, occasion);
    if (info.is_pull && describe && !finding.earlier && finding.validation.accepted &&
        !finding.validation.store)
      finding.pulled = describe(info);
    return finding;
  };
  is_validating_ = true;
  config.run(make_job(std::move(work), while_alive(std::bind_front(&InboundChannel::handle_finding,
                                                                   this, occasion))));
}

void InboundChannel::handle_finding(Occasion occasion, Finding finding, Instant now) {
  is_validating_ = false;
  if (is_ending()) return;
  if (finding.pulled) {
    pulled_ = *std::move(finding.pulled);
    record_.info.name = pulled_.path;
  }
  if (!finding.earlier) return apply(std::move(finding.validation), occasion, now);
  if (finding.earlier == TransferStatus::cancelled)
    return refuse({ErrorCode::cancelled, "it was cancelled"}, {}, now);
  post(verdict(Message::Type::complete));
  transfer_->complete(now);
}

void InboundChannel::revalidate(Validation validation, const transfer::Reply& reply, Instant now) {
  if (const auto sendable = check_result(validation); !sendable) return reply(sendable);
  if (is_validating_) {
    // It must not be undone by the answer that is on its way.
    late_terms_ = std::move(validation);
  } else if (!is_ending()) {
    apply(std::move(validation), Occasion::voucher, now);
  }
  transfer_->when_saved(reply);
}

void InboundChannel::apply(Validation validation, Occasion occasion, Instant now) {
  if (const auto sendable = check_result(validation); !sendable) {
    validation = {.reason = "its validator gave a result that cannot be sent: " +
                            sendable.error().message};
  }
  if (validation.accepted) transfer_->enter_journal(now);
  if (validation.result) {
    transfer::add_voucher(record_.info.voucher_results, *validation.result);
    note(TransferEvent::new_voucher_result, now, escape(validation.result->type));
  }
  if (!validation.accepted) {
    const std::string why = validation.reason.empty() ? "its validator refused" : validation.reason;
    return refuse({ErrorCode::rejected, why}, std::move(validation.result), now);
  }
  set_terms(validation, now);
  if (occasion == Occasion::open || occasion == Occasion::restart) {
    is_validated_ = true;
    transfer_->store = std::move(validation.store);
    opening_result_ = std::move(validation.result);
  } else if (record_.finalizing) {
    record_.finalizing = validation.requires_finalization;
    if (!record_.finalizing || validation.result || occasion == Occasion::finalization)
      post(verdict(Message::Type::complete, std::move(validation.result)));
    if (!record_.finalizing) transfer_->complete(now);
  } else if (validation.result || occasion == Occasion::voucher) {
    const Message answer = verdict(Message::Type::voucher_result, std::move(validation.result));
    told_paused_ = answer.paused;
    post(answer);
  }
  if (late_terms_ && !is_ending())
    apply(*std::exchange(late_terms_, std::nullopt), Occasion::voucher, now);
}

void InboundChannel::set_terms(const Validation& validation, Instant now) {
  TransferInfo& info = record_.info;
  if (std::exchange(info.data_limit, validation.data_limit) != validation.data_limit) {
    note(TransferEvent::set_data_limit, now,
         validation.data_limit == 0 ? "none" : format_size(validation.data_limit));
  }
  if (std::exchange(info.requires_finalization, validation.requires_finalization) !=
      validation.requires_finalization) {
    note(TransferEvent::set_requires_finalization, now,
         validation.requires_finalization ? "yes" : "no");
  }
  if (std::exchange(record_.force_pause, validation.force_pause) != validation.force_pause) {
    note(validation.force_pause ? TransferEvent::pause_responder : TransferEvent::resume_responder,
         now, "by the validator");
  }
  was_at_limit_ = was_at_limit_ && record_.is_at_data_limit();
  transfer_->save();
}

// A refusal lets the peer go on to plain GraphSync, which needs no room on our disk.
void InboundChannel::handle_save_failed(const Error& error, Instant now) {
  Channel::handle_save_failed(error, now);
  if (unanswered_) refuse(transfer::outline_of(error), {}, now);
}

void InboundChannel::refuse(const Error& why, std::optional<Voucher> result, Instant now) {
  const auto later = record_.finalizing ? Message::Type::complete : Message::Type::voucher_result;
  Message refusal = refusal_of(message_of(unanswered_.value_or(later)), graphsync::Reason::of(why));
  if (result) refusal.voucher = std::move(result);
  send_refusal(std::move(refusal), why, now);
  give_up({ErrorCode::rejected, escape(why.message)}, now);
}

void InboundChannel::finish_data(Instant now) {
  transfer_->note_data_done(now);
  if (!record_.info.requires_finalization) {
    post(verdict(Message::Type::complete));
    return transfer_->complete(now);
  }
  record_.finalizing = wants_final_check_ = true;
  note(TransferEvent::begin_finalizing, now);
}

std::optional<WaitingOn> InboundChannel::waiting_on_terms() const {
  if (is_validating_) return WaitingOn::decision;
  if (record_.peer_paused && !has_work()) return WaitingOn::peer_pause;
  if (awaits_restart_ || !connection_) return WaitingOn::restart;
  const bool wants_voucher =
      record_.finalizing || record_.force_pause || record_.is_at_data_limit();
  return wants_voucher ? std::optional(WaitingOn::voucher) : std::nullopt;
}

}  // namespace dagferry::datatransfer
