#pragma once

#include "net/protocols/identify.hpp"

namespace dagferry::net {

// Learns from a relay how our listening ports look from outside our NAT. A NAT maps TCP and UDP
// apart, so it connects to the relay over each.
class ObservedAddresses {
 public:
  // NATs forget an unused UDP port after half a minute.
  static constexpr Duration fresh_for = std::chrono::seconds(5);
  static constexpr Duration kept_for = std::chrono::seconds(30);

  ObservedAddresses(Host& host, Identify& identify) : host_(&host), identify_(&identify) {}

  // Takes a connection to a relay, and a few round trips.
  void refresh(ConnectionId connection, Instant now);
  [[nodiscard]] std::vector<Multiaddr> seen_by(const PeerId& relay) const;
  void handle_connected(ConnectionId connection);
  void handle_disconnected(ConnectionId connection) { probes_.erase(connection); }

 private:
  struct Observation {
    Instant began;
    // By whether it is for QUIC.
    std::map<bool, Multiaddr> addresses;
  };

  void ask(ConnectionId connection);
  void probe(const Multiaddr& relay, const PeerInfo& info, bool over_quic, Instant now);

  Host* host_;
  Identify* identify_;
  std::map<PeerId, Observation> by_relay_;
  // Connections of our own that are still being made.
  std::set<ConnectionId> probes_;
};

}  // namespace dagferry::net
