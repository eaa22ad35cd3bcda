#pragma once

#include "proto/datatransfer/inbound_channel.hpp"
#include "proto/datatransfer/receiving_channel.hpp"

namespace dagferry::datatransfer {

// A peer's push to us. Once we have accepted it, the peer is the source of a fetch of ours.
class InboundPush final : public InboundChannel, public ReceivingChannel {
 public:
  InboundPush(Context& context, transfer::Transfer& transfer);

  void handle_disconnected(const Error& error, Instant now) override;
  bool handle_fetched(Outcome& outcome, Instant now) override;
  void tell_of_end(const std::optional<Error>& reason) override;
  [[nodiscard]] Status status() const override {
    return {.waiting_on = waiting_on_terms(), .is_paused_by_peer = is_paused_by_peer()};
  }

  void connect(Instant now) override { ask_for_restart(now); }
  void disconnect(const std::optional<Error>& stall, Instant now) override;
  void request(const fetch::Request& request, Instant now) override;
  void handle_failure(const Error& error, Instant now) override;

 private:
  [[nodiscard]] bool has_work() const override { return transfer_->driver() != nullptr; }
  void on_opening(net::ConnectionId connection, Instant now) override;
  void serve(std::optional<Message> acceptance, Instant now) override;
  void on_walk_finished(RequestId request) override;
  void on_refused(const Open& request, const graphsync::Refusal& refusal, Instant now) override;

  // The latest stream, and whether the sender has yet to reach the end of a walk.
  RequestId stream_ = 0;
  bool sender_awaits_walk_ = true;
};

}  // namespace dagferry::datatransfer
