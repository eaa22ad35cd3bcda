#pragma once

#include "proto/datatransfer/inbound_channel.hpp"
#include "proto/datatransfer/responses.hpp"

namespace dagferry::datatransfer {

// A peer's pull from us. It opens with a GraphSync request, for its root or for a first part.
class InboundPull final : public InboundChannel, public fetch::Remote {
 public:
  using InboundChannel::InboundChannel;

  void handle_message(net::ConnectionId connection, const Message& message, Instant now) override;
  void handle_request(RequestId request, const graphsync::RequestReceived& received,
                      const Message& message, Instant now) override;
  void handle_part(RequestId request, const graphsync::RequestReceived& received,
                   const std::optional<Message>& opening, Instant now) override;
  void handle_notice(const graphsync::Notice& notice, Instant now) override;
  void handle_saved(Instant now) override;
  void set_sending_paused(bool paused, Instant now) override { responses_.set_paused(paused, now); }
  [[nodiscard]] Status status() const override;

  [[nodiscard]] std::string name() const override { return peer_.to_string(); }
  [[nodiscard]] fetch::Activity activity() const override;
  [[nodiscard]] std::optional<WaitingOn> waiting_on() const override {
    return responses_.waiting_on();
  }
  void connect(Instant now) override { ask_for_restart(now); }
  void disconnect(const std::optional<Error>& stall, Instant now) override;
  void keep_alive(const fetch::Activity& activity, Instant now) override {
    show_life(activity, now);
  }

 private:
  [[nodiscard]] bool has_work() const override { return !responses_.is_empty(); }
  void serve(std::optional<Message> acceptance, Instant now) override;
  void send_refusal(Message refusal, const Error& why, Instant now) override;
  void report_failure(fetch::Failed failure, Instant now) override;

  Responses responses_{*context_, *this};
  // The requests that wait for the terms, and whether each came with an opening.
  std::map<RequestId, bool> unadmitted_;
};

}  // namespace dagferry::datatransfer
