#pragma once

#include "proto/datatransfer/channel.hpp"

namespace dagferry::datatransfer {

// A channel that we open. We dial, choose the protocol, send vouchers, and restart.
class OutboundChannel : public virtual Channel {
 public:
  OutboundChannel();

  void send_voucher(Voucher voucher, const transfer::Reply& reply, Instant now);

  void handle_message(net::ConnectionId connection, const Message& message, Instant now) override;
  void advance(Instant now) override;
  void tell_of_end(const std::optional<Error>& reason) override;

 protected:
  // How far the current opening has got.
  enum class Stage : std::uint8_t { unsent, sent, answered };

  // The connection is there. False if it has gone again.
  virtual bool on_connected(Instant now) = 0;
  // The opening is given up, and another may follow on the same connection.
  virtual void on_opening_dropped(Instant /*now*/) {}
  // The peer has refused the opening, and this is why. False unless another way to ask is left.
  virtual bool ask_otherwise(const std::string& /*why*/, bool /*by_validator*/, Instant /*now*/) {
    return false;
  }
  // Its Complete says that the transfer is partial.
  virtual void on_partial(const graphsync::Reason& reason, Instant now);
  // The wait for its Complete is over.
  virtual void on_completion_overdue(Instant now) { drop_opening(now); }

  [[nodiscard]] bool is_known_to_peer() const override { return has_channel() && !wire_is_fresh_; }
  // Plain GraphSync has none.
  [[nodiscard]] bool has_channel() const { return record_.info.protocol != Protocol::graphsync; }
  [[nodiscard]] std::optional<WaitingOn> waiting_on_opening() const;

  void dial();
  // Drops the opening. With `stall`, also the connection.
  void hang_up(const std::optional<Error>& stall, Instant now);
  void drop_opening(Instant now);
  void fail_attempt(const Error& error, bool is_retryable, Instant now) final;

  // True once the journal has a wire ID that can serve this root and selector.
  bool prepare_wire(const Cid& root, const DagCbor& selector);
  // A `wire_id` of zero stands for a random one.
  void renew_wire(const Cid& root, const DagCbor& selector, std::uint64_t wire_id = 0);
  [[nodiscard]] Message opening_of(const Cid& root, const DagCbor& selector, bool restarts) const;
  // The caller sends it.
  Message begin_opening(const Cid& root, const DagCbor& selector, bool restarts, Instant now);
  void await_completion(Instant now);
  [[nodiscard]] std::string proof() const;

  Stage stage_ = Stage::unsent;
  // Counts openings, so that news of an earlier one is known for that.
  std::uint64_t openings_ = 0;
  // The wire ID is new, so the next opening is not a restart.
  bool wire_is_fresh_ = false;
  bool sent_restart_ = false;
  // The peer has accepted an opening since the last was dropped.
  bool is_accepted_ = false;

 private:
  // Takes a new wire ID, for a peer whose protocols have yet to show.
  void start_afresh();
  void handle_dialed(const Result<net::ConnectionId>& connection, Instant now);
  void handle_verdict(const Message& message, Instant now);
  void handle_refusal(const Message& message, Instant now);
  void await_for(Duration patience, Instant now);
  void check_wait(Instant now);
  void exchange_vouchers();

  net::LinkStats awaited_since_;
  bool is_sending_voucher_ = false;
  bool has_new_result_ = false;
  bool is_asking_policy_ = false;
};

}  // namespace dagferry::datatransfer
