// QUIC for the simulator: a network that delays, loses, repeats and reorders datagrams.
#pragma once

#include "net/quic/quic_transport.hpp"
#include "support/simulation.hpp"

namespace dagferry::test {

struct UdpWeather {
  // One way.
  Duration delay = 1ms;
  // Each datagram takes up to this much longer, whatever the others take.
  Duration jitter{};
  std::size_t lost_percent = 0;
  std::size_t repeated_percent = 0;
  std::size_t datagram_bytes_max = 1472;
  // Of each machine's uplink, which drops what would wait longer than `queue_time`. Zero is no
  // limit.
  std::size_t bytes_per_second = 0;
  Duration queue_time = 200ms;
};

class UdpNetwork {
 public:
  using Address = net::quic::Endpoint;
  static constexpr std::uint16_t listening_port = 4001;

  struct Datagram {
    Address from;
    Address to;
    Bytes bytes;
  };

  explicit UdpNetwork(Simulation& simulation, UdpWeather initial = {})
      : weather(initial), simulation_(&simulation) {}

  // Makes it listen for QUIC, and be dialled that way. An endpoint with the identity of an earlier
  // one takes over its address.
  template <typename T>
  T& attach(T& endpoint) {
    plug_in(endpoint);
    return endpoint;
  }
  net::Transport& transport_of(const Endpoint& endpoint);
  [[nodiscard]] Address address_of(const Endpoint& endpoint) const;
  // Puts it behind a NAT with a new address. What is sent to the old one is lost.
  void move(const Endpoint& endpoint) { move(endpoint, new_address()); }
  void move(const Endpoint& endpoint, const Address& to);
  // From now on nothing arrives on the connections that there are, and nobody is told.
  void silence_connections() { silenced_ids_ = seen_ids_; }
  void send(const Datagram& datagram);

  UdpWeather weather;
  // For the endpoints that are attached from now on.
  net::quic::MemoryLimits memory;
  // If set, sees each datagram that an endpoint sends, and returns false to lose it.
  std::function<bool(const Datagram&)> filter;

 private:
  class Sockets;

  void plug_in(Endpoint& endpoint);
  Address new_address();
  void send_after(Duration delay, const Datagram& datagram);

  Simulation* simulation_;
  std::map<net::PeerId, Sockets*> machines_;
  std::uint8_t last_host_ = 0;
  // The connection IDs in short headers.
  std::set<std::string> seen_ids_;
  std::set<std::string> silenced_ids_;
};

}  // namespace dagferry::test
