#pragma once

#include <map>

#include "net/multiaddr.hpp"

namespace dagferry::net {

// What a peer says of itself. None of it is verified.
struct PeerInfo {
  std::string agent;
  std::vector<std::string> protocols;
  // Where it listens.
  std::vector<Multiaddr> addresses;
  // Our own address, as it sees it.
  std::optional<Multiaddr> observed;
};

// The latest PeerInfo of the peers that were identified most recently, connected or not.
class AddressBook {
 public:
  static constexpr std::size_t peers_max = 1024;
  // Of each peer.
  static constexpr std::size_t addresses_max = 32;
  static constexpr std::size_t protocols_max = 64;
  // Of an agent, a protocol or an address, as text.
  static constexpr std::size_t entry_bytes_max = 256;

  // Drops what is over the limits.
  void put(const PeerId& peer, PeerInfo info);
  // Null if unknown. Valid until the next put().
  [[nodiscard]] const PeerInfo* find(const PeerId& peer) const;

 private:
  struct Entry {
    PeerInfo info;
    std::uint64_t sequence = 0;
  };

  std::map<PeerId, Entry> entries_;
  std::uint64_t last_sequence_ = 0;
};

}  // namespace dagferry::net
