#include "proto/routing/dht.hpp"

#include "ipld/block.hpp"
#include "proto/routing/dht_lookup.hpp"

namespace dagferry::routing {

Distance distance_between(ByteView key, const net::PeerId& peer) {
  Distance distance{};
  std::ranges::transform(
      ipld::sha256(key), ipld::sha256(as_bytes(peer.multihash())), distance.begin(),
      [](std::uint8_t a, std::uint8_t b) { return static_cast<std::uint8_t>(a ^ b); });
  return distance;
}

Dht::Dht(net::Host& host, Alarm::Queue& alarms, DhtMessenger& messenger, bool is_public,
         std::vector<Provider> bootstrap)
    : host_(&host),
      alarms_(&alarms),
      messenger_(&messenger),
      self_(host.key().public_key().peer_id()),
      is_public_(is_public),
      bootstrap_(std::move(bootstrap)) {}

std::unique_ptr<Query> Dht::ask(const Question& question, std::function<void()> wake, Instant now) {
  return std::make_unique<DhtLookup>(shared_from_this(), question, std::move(wake), now);
}

std::vector<Provider> Dht::known_peers() const {
  std::vector<Provider> peers = bootstrap_;
  for (const auto& bucket : buckets_) {
    for (const auto& [id, peer] : bucket) peers.push_back(peer);
  }
  return peers;
}

void Dht::remember(const Provider& peer) {
  std::map<net::PeerId, Provider>& bucket = bucket_of(peer.peer);
  if (bucket.size() < bucket_size || bucket.contains(peer.peer)) bucket[peer.peer] = peer;
}

void Dht::forget(const net::PeerId& peer) { bucket_of(peer).erase(peer); }

std::map<net::PeerId, Provider>& Dht::bucket_of(const net::PeerId& peer) {
  const int shared_bits = std::countl_zero(distance_between(as_bytes(self_.multihash()), peer)[0]);
  return buckets_.at(static_cast<std::size_t>(shared_bits));
}

}  // namespace dagferry::routing
