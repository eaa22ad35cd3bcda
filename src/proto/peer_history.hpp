#pragma once

#include <map>

#include "base/time.hpp"
#include "dagferry/diagnostics.hpp"
#include "net/peer_id.hpp"

namespace dagferry::proto {

// What a connection has carried, or several have.
struct Carried {
  Traffic traffic;
  BitswapStats bitswap;
  Instant heard_at = Instant::min();

  void add(const Carried& more);
};

// What peers' closed connections have carried. It forgets the peers that were heard longest ago.
class PeerHistory {
 public:
  // It ignores a peer that has never exchanged a message, such as a server of the DHT.
  void add(const net::PeerId& peer, Carried carried);
  [[nodiscard]] Carried of(const net::PeerId& peer) const;
  [[nodiscard]] const std::map<net::PeerId, Carried>& all() const { return peers_; }

 private:
  std::map<net::PeerId, Carried> peers_;
};

}  // namespace dagferry::proto
