#pragma once

#include "transfer/channel.hpp"

namespace dagferry::transfer {

// A transfer that a peer opened. We validate, set terms and announce the end, and never dial. It
// enters the journal only once it is accepted.
class Respondent final : public Channel {
 public:
  using Channel::Channel;

  void revalidate(Validation validation, Reply reply, Instant now);
  // Nothing is moving, and the peer may well be gone.
  [[nodiscard]] bool is_idle() const {
    return journaled_ && request_ == 0 && !connection_ && !record_.is_ending();
  }

  void handle_message(net::ConnectionId connection, const Message& message, Instant now) override;
  void handle_asked(RequestId request, const graphsync::RequestReceived& asked,
                    const Message& message, Instant now) override;
  void restart(Reply reply, Instant now) override;

 private:
  using Occasion = Validator::Occasion;

  // What a validation job finds.
  struct Finding {
    Validation validation;
    // How an earlier channel with this wire ID ended.
    std::optional<TransferStatus> earlier;
  };

  void advance(Instant now) override;
  void handle_setback(const graphsync::Setback& setback, Instant now) override;
  void handle_fetched(Outcome outcome, Instant now) override;
  void handle_served(const graphsync::ResponseEnded& served, Instant now) override;
  void handle_stall(Error error, Instant now) override;
  void fail_unrecorded(const Error& error, Instant now) override;
  [[nodiscard]] bool is_known_to_peer() const override { return journaled_; }
  [[nodiscard]] bool is_paused_by_us() const override;
  [[nodiscard]] std::optional<WaitingOn> role_waits_on() const override;
  void tell_of_end(const std::optional<graphsync::Reason>& reason) override;

  // Validation.
  [[nodiscard]] Voucher as_stored(const Voucher& voucher) const;
  [[nodiscard]] bool fits(const Message& opening) const;
  void handle_opening(net::ConnectionId connection, const Message& message, Instant now);
  void validate_next(Instant now);
  void handle_finding(Finding finding, Occasion occasion, Instant now);
  void apply(Validation validation, Occasion occasion, Instant now);
  void set_terms(const Validation& validation, Instant now);
  void refuse(const graphsync::Reason& reason, std::optional<Voucher> result, Instant now);
  [[nodiscard]] Message verdict(Message::Type type, std::optional<Voucher> result = {}) const;
  [[nodiscard]] bool is_at_limit() const;
  [[nodiscard]] std::uint64_t allowance() const;

  // Data.
  void handle_trouble(Instant now);
  void ask_for_restart(Instant now);
  void answer(Instant now);
  void receive(Instant now);
  void finish_data(Instant now);

  // The opening that we owe an answer, and the result that goes with that.
  std::optional<Message::Type> unanswered_;
  std::optional<Voucher> opening_result_;
  // Our latest GraphSync request for a push was sent after the latest restart.
  bool leg_is_current_ = false;
  bool ran_errands_ = false;
  bool admitted_ = false;
  bool awaits_restart_ = true;

  // The validator has been asked in this run, so the store is known.
  bool validated_ = false;
  bool validating_ = false;
  // In the order in which they are taken up.
  bool wants_opening_check_ = false;
  std::vector<Voucher> new_vouchers_;
  bool wants_limit_check_ = false;
  bool wants_final_check_ = false;
  bool was_at_limit_ = false;
  std::optional<Validation> late_terms_;
};

// The answer to an opening that gets no channel.
Message refusal_of(const Message& opening, const graphsync::Reason& reason);

}  // namespace dagferry::transfer
