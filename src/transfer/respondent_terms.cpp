// The responder's dealings with its validator, and the terms that come of them.
#include "base/text.hpp"
#include "transfer/respondent.hpp"
#include "transfer/vouchers.hpp"

namespace dagferry::transfer {

using graphsync::Reason;

bool Respondent::is_at_limit() const {
  return record_.info.data_limit != 0 && record_.info.transferred_bytes >= record_.info.data_limit;
}

std::uint64_t Respondent::allowance() const {
  const std::uint64_t limit = record_.info.data_limit;
  if (record_.force_pause) return 0;
  return limit == 0 ? graphsync::no_allowance_limit : limit - std::min(limit, transferred_before_);
}

// Any response but Complete sets the initiator's record of our pause, so each has the true state.
Message Respondent::verdict(Message::Type type, std::optional<Voucher> result) const {
  Message message = message_of(type);
  message.accepted = type != Message::Type::update;
  message.paused = type == Message::Type::complete ? record_.finalizing : is_paused_by_us();
  message.voucher = std::move(result);
  return message;
}

void Respondent::validate_next(Instant now) {
  if (validating_) return;
  Occasion occasion = Occasion::finalization;
  if (std::exchange(wants_opening_check_, false)) {
    occasion = journaled_ ? Occasion::restart : Occasion::open;
  } else if (!new_vouchers_.empty()) {
    occasion = Occasion::voucher;
    std::vector<Voucher>& vouchers = record_.info.vouchers;
    note(TransferEvent::new_voucher, now, escape(new_vouchers_.front().type));
    if (vouchers.size() == 1 || vouchers.back() != new_vouchers_.front())
      add_voucher(vouchers, std::move(new_vouchers_.front()));
    new_vouchers_.erase(new_vouchers_.begin());
    save();
  } else if (std::exchange(wants_limit_check_, false)) {
    occasion = Occasion::data_limit;
  } else if (!std::exchange(wants_final_check_, false)) {
    return;
  }

  const Config& config = services_->config;
  const std::string& type = record_.info.vouchers.front().type;
  const auto registered = config.validators.find(type);
  if (registered == config.validators.end()) {
    return refuse(Reason::of({ErrorCode::rejected, "it knows no voucher of type " + quote(type)}),
                  {}, now);
  }
  const auto finding = std::make_shared<Finding>();
  auto work = [validator = registered->second, journal = config.journal, info = describe(),
               occasion, finding] {
    if (occasion == Occasion::open) {
      const auto row =
          journal->latest_of(journal_key(info.peer, info.wire_id)).value_or(std::nullopt);
      const auto earlier = row ? Record::from_row(*row) : Result<Record>();
      const TransferStatus status = earlier && earlier->info.root == info.root
                                        ? earlier->info.status
                                        : TransferStatus::failed;
      // A pull that we finished may have lost its tail, and a failure may have passed.
      if (status == TransferStatus::cancelled ||
          (status == TransferStatus::completed && !info.is_pull)) {
        finding->earlier = status;
        return;
      }
    }
    finding->validation = validator->validate(info, occasion);
  };
  validating_ = true;
  config.run({std::move(work), while_alive([this, finding, occasion](Instant done_at) {
                validating_ = false;
                if (!record_.is_ending()) handle_finding(std::move(*finding), occasion, done_at);
              })});
}

void Respondent::handle_finding(Finding finding, Occasion occasion, Instant now) {
  if (!finding.earlier) return apply(std::move(finding.validation), occasion, now);
  if (finding.earlier == TransferStatus::cancelled) {
    return refuse(Reason::of({ErrorCode::cancelled, "it was cancelled"}), {}, now);
  }
  post(verdict(Message::Type::complete));
  complete(now);
}

void Respondent::revalidate(Validation validation, Reply reply, Instant now) {
  if (const auto sendable = validation.result ? check_voucher(*validation.result) : Result<void>();
      !sendable) {
    return reply(sendable);
  }
  if (validating_) {
    // It must not be undone by the answer that is on its way.
    late_terms_ = std::move(validation);
  } else if (!record_.is_ending()) {
    apply(std::move(validation), Occasion::voucher, now);
  }
  when_saved(std::move(reply));
}

void Respondent::apply(Validation validation, Occasion occasion, Instant now) {
  if (const auto sendable = validation.result ? check_voucher(*validation.result) : Result<void>();
      !sendable) {
    validation = {.reason = "its validator gave a result that cannot be sent: " +
                            sendable.error().message};
  }
  const bool is_opening = occasion == Occasion::open || occasion == Occasion::restart;
  if (validation.accepted && !std::exchange(journaled_, true)) {
    note(TransferEvent::open, now);
    note_acceptance(now);
  }
  if (validation.result) {
    add_voucher(record_.info.voucher_results, *validation.result);
    note(TransferEvent::new_voucher_result, now, escape(validation.result->type));
  }
  if (!validation.accepted) {
    const std::string why = validation.reason.empty() ? "its validator refused" : validation.reason;
    return refuse(Reason::of({ErrorCode::rejected, why}), std::move(validation.result), now);
  }
  set_terms(validation, now);
  if (is_opening) {
    validated_ = true;
    store_ = std::move(validation.store);
    opening_result_ = std::move(validation.result);
  } else if (record_.finalizing) {
    record_.finalizing = validation.requires_finalization;
    if (!record_.finalizing || validation.result || occasion == Occasion::finalization) {
      post(verdict(Message::Type::complete, std::move(validation.result)));
    }
    if (!record_.finalizing) complete(now);
  } else if (validation.result || occasion == Occasion::voucher) {
    const Message answer = verdict(Message::Type::voucher_result, std::move(validation.result));
    told_paused_ = answer.paused;
    post(answer);
  }
  if (late_terms_ && !record_.is_ending())
    apply(*std::exchange(late_terms_, std::nullopt), Occasion::voucher, now);
}

void Respondent::set_terms(const Validation& validation, Instant now) {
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
  was_at_limit_ = was_at_limit_ && is_at_limit();
  save();
}

// A refusal lets the peer go on to plain GraphSync, which needs no room on our disk.
void Respondent::fail_unrecorded(const Error& error, Instant now) {
  if (!unanswered_) return fail_with(error, now);
  refuse(outline_of(error), {}, now);
}

void Respondent::refuse(const Reason& reason, std::optional<Voucher> result, Instant now) {
  const auto later = record_.finalizing ? Message::Type::complete : Message::Type::voucher_result;
  Message refusal = refusal_of(message_of(unanswered_.value_or(later)), reason);
  if (result) refusal.voucher = std::move(result);
  if (unanswered_ && record_.info.is_pull) {
    dismiss_response(graphsync::Status::failed_unknown, reason, now, as_answer_extensions(refusal));
  } else {
    post(std::move(refusal));
  }
  fail_with({ErrorCode::rejected, escape(reason.message)}, now, false);
}

}  // namespace dagferry::transfer
