#pragma once

#include "proto/datatransfer/channel.hpp"

namespace dagferry::datatransfer {

// A channel that a peer opens. We validate, set terms and announce the end, and never dial.
class InboundChannel : public virtual Channel {
 public:
  InboundChannel();
  ~InboundChannel() override;

  void revalidate(Validation validation, const transfer::Reply& reply, Instant now);
  // Nothing is moving, and the peer may well be gone.
  [[nodiscard]] bool is_idle() const {
    return transfer_->is_journaled() && !connection_ && !has_work() && !is_ending();
  }

  void handle_message(net::ConnectionId connection, const Message& message, Instant now) override;
  void advance(Instant now) override;
  void handle_save_failed(const Error& error, Instant now) override;
  Result<void> request_restart(Instant now) override;

 protected:
  using Occasion = Validator::Occasion;

  // It has a request or a fetch open.
  [[nodiscard]] virtual bool has_work() const = 0;
  // An opening has come on this connection, and is yet to be validated.
  virtual void on_opening(net::ConnectionId /*connection*/, Instant /*now*/) {}
  // The terms are set and saved, so data may move. `acceptance` answers an opening, if one waits.
  virtual void serve(std::optional<Message> acceptance, Instant now) = 0;
  virtual void send_refusal(Message refusal, const Error& /*why*/, Instant /*now*/) {
    post(std::move(refusal));
  }

  [[nodiscard]] bool is_known_to_peer() const override { return transfer_->is_journaled(); }
  [[nodiscard]] bool fits(const Message& opening) const;
  [[nodiscard]] Message verdict(Message::Type type, std::optional<Voucher> result = {}) const;
  [[nodiscard]] std::optional<WaitingOn> waiting_on_terms() const;

  void handle_opening(net::ConnectionId connection, const Message& message, Instant now);
  // The peer has asked for data without an opening.
  void note_request(net::ConnectionId connection, Instant now);
  void fail_attempt(const Error& error, bool is_retryable, Instant now) final;
  // After a failure that was counted, see fetch::Remote::connect().
  void ask_for_restart(Instant now);
  void finish_data(Instant now);

  // The opening that we owe an answer.
  std::optional<Message::Type> unanswered_;
  bool awaits_restart_ = true;
  bool owes_restart_request_ = false;
  Config::Pulled pulled_;

 private:
  // What a validation job finds.
  struct Finding {
    Validation validation;
    // How an earlier channel with this wire ID ended.
    std::optional<TransferStatus> earlier;
    std::optional<Config::Pulled> pulled;
  };

  [[nodiscard]] Voucher as_stored(const Voucher& voucher) const;
  void validate_next(Instant now);
  void handle_finding(Occasion occasion, Finding finding, Instant now);
  void apply(Validation validation, Occasion occasion, Instant now);
  void set_terms(const Validation& validation, Instant now);
  void refuse(const Error& why, std::optional<Voucher> result, Instant now);

  std::optional<Voucher> opening_result_;
  // The validator has been asked in this run, so the store is known.
  bool is_validated_ = false;
  bool is_validating_ = false;
  // In the order in which they are taken up.
  bool wants_opening_check_ = false;
  std::vector<Voucher> new_vouchers_;
  bool wants_limit_check_ = false;
  bool wants_final_check_ = false;
  bool was_at_limit_ = false;
  std::optional<Validation> late_terms_;
};

// The last channel that the peer opened with this wire ID. Only within a job.
std::optional<TransferInfo> find_earlier(storage::Journal& journal, const std::string& peer,
                                         std::uint64_t wire_id);

inline Error differing_opening_error() {
  return {ErrorCode::rejected, "it differs from the channel of that ID"};
}

}  // namespace dagferry::datatransfer
