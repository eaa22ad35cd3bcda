#pragma once

#include "net/relay/circuit_sockets.hpp"
#include "net/relay/hole_puncher.hpp"
#include "net/relay/reservations.hpp"

namespace dagferry::net {

// Lets a host dial circuits, be reached through relays, and turn circuits into direct connections.
// It contacts nobody until a circuit is dialled or a reservation is made.
class NatTraversal final : private ConnectionObserver {
 public:
  // A host that does not listen opens a port for this long when it dials a circuit, because a punch
  // needs one.
  static constexpr Duration port_time = std::chrono::seconds(30);

  struct Config {
    Credentials credentials;
    std::function<std::time_t()> calendar_time;
    // Listens on some free port, and gives the addresses that peers can dial.
    std::function<std::vector<Multiaddr>()> open_port;
  };

  NatTraversal(Host& host, Identify& identify, Config config);

  Reservations& reservations() { return reservations_; }
  // Closes the port that it has opened, if any. It comes before the host listens by itself, which
  // may be on fewer interfaces.
  void close_port();

 private:
  void on_connected(ConnectionId connection, Instant now) override;
  void on_disconnected(ConnectionId connection, const Error& error, Instant now) override;

  void need_port(const Multiaddr& relay);
  void watch_port(Instant now);

  Host* host_;
  Identify* identify_;
  std::function<std::vector<Multiaddr>()> open_port_;
  ObservedAddresses observed_;
  Reservations reservations_;
  CircuitSockets circuits_;
  HolePuncher puncher_;
  bool has_port_ = false;
  // Until the alarm has learnt the time.
  bool is_port_renewed_ = false;
  Alarm alarm_{host_->alarms(), std::bind_front(&NatTraversal::watch_port, this)};
};

}  // namespace dagferry::net
