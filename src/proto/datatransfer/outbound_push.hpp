#pragma once

#include "proto/datatransfer/outbound_channel.hpp"
#include "proto/datatransfer/sending_channel.hpp"

namespace dagferry::datatransfer {

// A push of ours. We open it with a message, and then answer the requests that the peer makes.
class OutboundPush final : public OutboundChannel, public SendingChannel {
 public:
  OutboundPush(Context& context, transfer::Transfer& transfer)
      : Channel(context, transfer, transfer.peer()) {}

  void handle_request(RequestId request, const graphsync::RequestReceived& received,
                      const Message& message, Instant now) override;
  void handle_part(RequestId request, const graphsync::RequestReceived& received,
                   const Message& message, Instant now) override;
  void advance(Instant now) override;
  void connect(Instant /*now*/) override { dial(); }
  void disconnect(const std::optional<Error>& stall, Instant now) override;

 private:
  bool on_connected(Instant now) override;
  void on_root_sent(bool is_partial, Instant now) override;
  [[nodiscard]] std::optional<WaitingOn> awaited() const override;
  void on_partial(const graphsync::Reason& reason, Instant now) override;
  void on_completion_overdue(Instant now) override;

  // A request shows that the peer has accepted, even if we had given up on the attempt.
  void note_request(net::ConnectionId connection, Instant now);
  [[nodiscard]] std::unique_ptr<storage::BlockSource> make_source() const;
};

}  // namespace dagferry::datatransfer
