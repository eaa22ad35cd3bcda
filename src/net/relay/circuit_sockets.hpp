#pragma once

#include "net/relay/message_protocol.hpp"
#include "net/tcp/tcp_transport.hpp"

namespace dagferry::net {

// Connections through relays, at either end. A circuit is a stream to the relay that stands in for
// a TCP socket, so the two ends shake hands anew and the relay sees only ciphertext.
class CircuitSockets final : private TcpTransport::Sockets, private MessageProtocol::Successor {
 public:
  struct Config {
    Credentials credentials;
    std::function<std::time_t()> calendar_time;
    // Whether we hold a reservation there. Other relays' circuits are refused.
    std::function<bool(const PeerId& relay)> is_reserved;
    // We are about to dial this relay.
    std::function<void(const Multiaddr& relay)> on_dialling;
    // A circuit has begun on this connection to a relay.
    std::function<void(ConnectionId, Instant)> on_circuit;
  };

  // Adds a transport and the stop protocol to the host.
  CircuitSockets(Host& host, Config config);

 private:
  struct Circuit {
    // Once the relay has agreed.
    std::optional<StreamRef> stream;
    MessageProtocol* protocol = nullptr;
    std::uint64_t sent_bytes = 0;
    std::size_t unsent_bytes = 0;
  };

  [[nodiscard]] bool takes(const Multiaddr& address) const override {
    return is_circuit(address) && check_address(address);
  }
  void connect(ConnectionId id, const Multiaddr& address) override;
  void close(ConnectionId id) override;
  Result<Multiaddr> listen(const Multiaddr& address) override;
  void stop_listening() override {}
  [[nodiscard]] LinkStats acknowledgements(ConnectionId id) const override;
  [[nodiscard]] std::time_t calendar_time() const override { return config_.calendar_time(); }
  void on_active() override { alarm_.ring(); }

  void on_data(StreamRef stream, ByteView data, Instant now) override;
  void on_ended(StreamRef stream, Instant now) override;
  void on_failed(StreamRef stream, const Error& error, Instant now) override;
  void on_sent(StreamRef stream, std::size_t bytes, Instant now) override;

  void ask_relay(ConnectionId id, ConnectionId relay, const PeerId& target, Instant now);
  void answer_relay(StreamRef stream, ByteView request, Instant now);
  void begin(ConnectionId id, StreamRef stream, MessageProtocol& protocol, bool is_limited,
             Instant now);
  void flush(Instant now);
  void flush(ConnectionId id, Instant now);

  Host* host_;
  Config config_;
  TcpTransport transport_;
  MessageProtocol hop_;
  MessageProtocol stop_;
  std::map<ConnectionId, Circuit> circuits_;
  std::map<StreamRef, ConnectionId> by_stream_;
  Alarm alarm_{host_->alarms(), [this](Instant now) { flush(now); }};
};

}  // namespace dagferry::net
