#pragma once

#include <deque>
#include <variant>

#include "base/timers.hpp"
#include "net/host.hpp"
#include "proto/datatransfer/message.hpp"

namespace dagferry::datatransfer {

// Carries data-transfer messages, one to a stream. Streams have no order among themselves, so a
// transfer's next message waits until the peer has closed the stream of its last.
class Messenger final : public net::Protocol {
 public:
  using Callback = std::function<void(const Result<void>&, Instant now)>;

  struct Received {
    net::ConnectionId connection;
    net::PeerId peer;
    Message message;
  };
  struct Delivered {
    Callback callback;
    Result<void> result;
  };
  struct Disconnected {
    net::ConnectionId connection;
    Error error;
  };
  using Event = std::variant<Received, Delivered, Disconnected>;

  explicit Messenger(net::Host& host) : host_(&host) { host.add_protocol(*this); }
  Messenger(const Messenger&) = delete;
  Messenger& operator=(const Messenger&) = delete;

  // A callback comes back exactly once, as Delivered.
  void send(net::ConnectionId connection, const TransferId& transfer, const Message& message,
            Callback callback = {});
  std::optional<Event> poll();
  [[nodiscard]] bool is_idle() const { return queues_.empty(); }

  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const { return deadlines_.next(); }

  [[nodiscard]] std::string_view name() const override { return protocol_name; }
  void on_accepted(net::StreamRef stream, Instant now) override;
  void on_data(net::StreamRef stream, ByteView data, Instant now) override;
  void on_ended(net::StreamRef stream, Instant now) override;
  void on_failed(net::StreamRef stream, const Error& error, Instant now) override;
  void on_disconnected(net::ConnectionId connection, const Error& error, Instant now) override;

 private:
  struct PendingMessage {
    TransferId transfer;
    Bytes bytes;
    Callback callback;
  };

  struct Queue {
    std::deque<PendingMessage> waiting;
    std::map<std::uint32_t, PendingMessage> in_flight;
  };

  void feed(net::ConnectionId connection);
  void finish(net::StreamRef stream, const Result<void>& result);
  void report(PendingMessage& pending, Result<void> result);
  std::optional<Bytes> take_inbound(net::StreamRef stream);

  net::Host* host_;
  // Only those with messages.
  std::map<net::ConnectionId, Queue> queues_;
  std::map<net::StreamRef, Bytes> inbound_;
  Timers<net::StreamRef> deadlines_;
  std::deque<Event> events_;
};

}  // namespace dagferry::datatransfer
