#pragma once

#include "proto/datatransfer/outbound_channel.hpp"
#include "proto/datatransfer/responses.hpp"

namespace dagferry::datatransfer {

// A push of ours. We open it with a message, and then answer the requests that the peer makes.
class OutboundPush final : public OutboundChannel, public fetch::Remote {
 public:
  using OutboundChannel::OutboundChannel;

  void handle_request(RequestId request, const graphsync::RequestReceived& received,
                      const Message& message, Instant now) override;
  void handle_part(RequestId request, const graphsync::RequestReceived& received,
                   const std::optional<Message>& opening, Instant now) override;
  void handle_notice(const graphsync::Notice& notice, Instant now) override;
  void handle_disconnected(const Error& error, Instant now) override;

  void advance(Instant now) override;
  void handle_saved(Instant now) override;
  void set_sending_paused(bool paused, Instant now) override { responses_.set_paused(paused, now); }
  [[nodiscard]] Status status() const override;

  [[nodiscard]] std::string name() const override { return peer_.to_string(); }
  [[nodiscard]] fetch::Activity activity() const override;
  [[nodiscard]] std::optional<WaitingOn> waiting_on() const override {
    return responses_.waiting_on();
  }
  void connect(Instant /*now*/) override { dial(); }
  void disconnect(const std::optional<Error>& stall, Instant now) override;
  void keep_alive(const fetch::Activity& activity, Instant now) override {
    show_life(activity, now);
  }

 private:
  bool on_connected(Instant now) override;
  void on_opening_dropped(Instant /*now*/) override {}
  void report_failure(fetch::Failed failure, Instant now) override;
  void on_partial(const graphsync::Reason& reason, Instant now) override;
  void on_completion_overdue(Instant now) override;

  // A request shows that the peer has accepted, even if we had given up on the attempt.
  void note_request(net::ConnectionId connection, Instant now);
  [[nodiscard]] std::unique_ptr<storage::BlockSource> make_source() const;

  Responses responses_{*context_, *this};
};

}  // namespace dagferry::datatransfer
