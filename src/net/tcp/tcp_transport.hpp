#pragma once

#include "net/host.hpp"
#include "net/tcp/tcp_session.hpp"

namespace dagferry::net {

// libp2p over TCP, or over a relay's circuits, which behave alike. It owns no socket: a driver
// implements Sockets, passes on what happens to them, and after every input sends what there is for
// each connection in take_active().
class TcpTransport final : public Transport, private TcpSession::Carrier {
 public:
  // None of these may call the transport.
  class Sockets {
   public:
    virtual ~Sockets() = default;
    [[nodiscard]] virtual bool takes(const Multiaddr& address) const {
      return is_tcp_address(address);
    }
    // A failure arrives as Host::handle_closed().
    virtual void connect(ConnectionId id, const Multiaddr& address) = 0;
    // See Transport::punch().
    virtual void punch(const Multiaddr& /*address*/, Instant /*now*/) {}
    // take_active() has something.
    virtual void on_active() {}
    virtual void close(ConnectionId id) = 0;
    virtual Result<Multiaddr> listen(const Multiaddr& address) = 0;
    virtual void stop_listening() = 0;
    // Fills in the acknowledged and the unacknowledged bytes.
    [[nodiscard]] virtual LinkStats acknowledgements(ConnectionId id) const = 0;
    // Only to check the dates of certificates.
    [[nodiscard]] virtual std::time_t calendar_time() const = 0;
  };

  // Adds itself to the host.
  TcpTransport(Host& host, Sockets& sockets, Credentials credentials);

  // Gives nothing if the host has no room, and then the driver closes the socket.
  std::optional<ConnectionId> handle_accepted(const Multiaddr& remote, Instant now);
  void handle_bytes(ConnectionId id, ByteView input, Instant now);
  // Appends the next bytes for the socket; none if there is nothing to send.
  void poll_transmit(ConnectionId id, Bytes& out, Instant now);
  // All that poll_transmit() gave so far is in the socket.
  void handle_transmitted(ConnectionId id, Instant now);
  // The connections that may have something to send.
  std::set<ConnectionId> take_active() { return std::exchange(active_, {}); }

 private:
  [[nodiscard]] Result<void> check(const Multiaddr& address) const override;
  std::unique_ptr<Session> dial(ConnectionId id, const Multiaddr& address) override;
  void punch(const Multiaddr& address, Instant now) override { sockets_->punch(address, now); }
  Result<Multiaddr> listen(const Multiaddr& address) override { return sockets_->listen(address); }
  void stop_listening() override { sockets_->stop_listening(); }

  void on_output(ConnectionId id) override;
  void on_close(ConnectionId id) override;
  [[nodiscard]] LinkStats acknowledgements(ConnectionId id) const override {
    return sockets_->acknowledgements(id);
  }

  std::unique_ptr<Session> make_session(ConnectionId id, std::optional<PeerId> expected);

  Host* host_;
  Sockets* sockets_;
  Credentials credentials_;
  // The host owns them.
  std::map<ConnectionId, TcpSession*> sessions_;
  std::set<ConnectionId> active_;
};

}  // namespace dagferry::net
