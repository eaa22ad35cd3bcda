#pragma once

#include "net/relay/message_protocol.hpp"
#include "net/relay/observed_addresses.hpp"

namespace dagferry::net {

// DCUtR: the two ends of a circuit tell each other their outer addresses, and then connect to them
// at the same moment, so that each NAT takes the other's packets for answers. The end that accepted
// the circuit leads. The other one dials.
class HolePuncher {
 public:
  // As in Go.
  static constexpr int attempts_max = 3;
  // For a peer that lists a public address, and so may need no punch.
  static constexpr Duration reversal_time = std::chrono::seconds(1);
  // Further circuits get no punch.
  static constexpr std::size_t punches_max = 128;
  static constexpr std::size_t addresses_max = 8;

  // Adds its protocol to the host.
  HolePuncher(Host& host, Identify& identify, const ObservedAddresses& observed);

  void handle_connected(ConnectionId connection, Instant now);
  void handle_disconnected(ConnectionId connection);

 private:
  struct Punch {
    int attempts = 0;
    // The peer's addresses, from its answer until we punch.
    std::vector<Multiaddr> targets;
  };

  void reverse(ConnectionId circuit, const Result<PeerInfo>& info, Instant now);
  void lead(ConnectionId circuit, Instant now);
  void follow(StreamRef stream, Instant now);
  void wake_at(ConnectionId circuit, Instant time);
  void advance(Instant now);
  [[nodiscard]] std::vector<Multiaddr> own_addresses(ConnectionId circuit) const;
  // Those that may be dialled, with the peer's ID.
  [[nodiscard]] std::vector<Multiaddr> usable(ConnectionId circuit,
                                              const std::vector<Multiaddr>& addresses) const;

  Host* host_;
  Identify* identify_;
  const ObservedAddresses* observed_;
  MessageProtocol protocol_;
  std::map<ConnectionId, Punch> punches_;
  Timers<ConnectionId> timers_;
  Alarm alarm_{host_->alarms(), std::bind_front(&HolePuncher::advance, this)};
};

}  // namespace dagferry::net
