#pragma once

#include "proto/datatransfer/inbound_channel.hpp"
#include "proto/datatransfer/sending_channel.hpp"

namespace dagferry::datatransfer {

// A peer's pull from us. It opens with a GraphSync request, for its root or for a first part.
class InboundPull final : public InboundChannel, public SendingChannel {
 public:
  InboundPull(Context& context, transfer::Transfer& transfer)
      : Channel(context, transfer, transfer.peer()) {}

  void handle_message(net::ConnectionId connection, const Message& message, Instant now) override;
  void handle_request(RequestId request, const graphsync::RequestReceived& received,
                      const Message& message, Instant now) override;
  void handle_part(RequestId request, const graphsync::RequestReceived& received,
                   const Message& message, Instant now) override;
  void handle_notice(const graphsync::Notice& notice, Instant now) override;
  void connect(Instant now) override { ask_for_restart(now); }
  void disconnect(const std::optional<Error>& stall, Instant now) override;

 private:
  [[nodiscard]] bool has_work() const override { return has_responses(); }
  void serve(std::optional<Message> acceptance, Instant now) override;
  void send_refusal(Message refusal, const Error& why, Instant now) override;
  void on_root_sent(bool is_partial, Instant now) override;
  [[nodiscard]] std::optional<WaitingOn> awaited() const override;

  // The requests that wait for the terms, and whether each came with an opening.
  std::map<RequestId, bool> unadmitted_;
};

}  // namespace dagferry::datatransfer
