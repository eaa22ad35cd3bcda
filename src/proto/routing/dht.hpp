#pragma once

#include "proto/routing/dht_messenger.hpp"
#include "proto/routing/system.hpp"

namespace dagferry::routing {

// The XOR of two keys' hashes, which compares as a number.
using Distance = std::array<std::uint8_t, 32>;
Distance distance_between(ByteView key, const net::PeerId& peer);

// The client of one Kademlia DHT. It remembers the peers that have answered, so that later look-ups
// start closer, and do not depend on the bootstrap peers.
class Dht final : public System, public std::enable_shared_from_this<Dht> {
 public:
  static constexpr std::string_view public_protocol = "/ipfs/kad/1.0.0";
  static constexpr std::string_view lan_protocol = "/ipfs/lan/kad/1.0.0";
  // Kademlia's k: a record is kept by so many peers.
  static constexpr std::size_t bucket_size = 20;

  Dht(net::Host& host, Alarm::Queue& alarms, DhtMessenger& messenger, bool is_public,
      std::vector<Provider> bootstrap);

  std::unique_ptr<Query> ask(const Question& question, std::function<void()> wake,
                             Instant now) override;

  net::Host& host() { return *host_; }
  Alarm::Queue& alarms() { return *alarms_; }
  DhtMessenger& messenger() { return *messenger_; }
  [[nodiscard]] const net::PeerId& self() const { return self_; }
  [[nodiscard]] bool is_public() const { return is_public_; }
  [[nodiscard]] std::string_view name() const { return is_public_ ? "the DHT" : "the LAN DHT"; }

  [[nodiscard]] const std::vector<Provider>& bootstrap() const { return bootstrap_; }
  // The bootstrap peers, and then all that are remembered.
  [[nodiscard]] std::vector<Provider> known_peers() const;
  // A full bucket keeps its old peers, which are the likeliest to stay.
  void remember(const Provider& peer);
  void forget(const net::PeerId& peer);

 private:
  std::map<net::PeerId, Provider>& bucket_of(const net::PeerId& peer);

  net::Host* host_;
  Alarm::Queue* alarms_;
  DhtMessenger* messenger_;
  net::PeerId self_;
  bool is_public_;
  std::vector<Provider> bootstrap_;
  // By the number of leading bits that a peer's hash shares with ours. The last takes the rest.
  std::array<std::map<net::PeerId, Provider>, 9> buckets_;
};

}  // namespace dagferry::routing
