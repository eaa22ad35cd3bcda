#pragma once

#include "proto/routing/provider_finder.hpp"

namespace dagferry::routing {

// A request or a reply of libp2p's Kademlia protocol. Of each peer it has the ID and the addresses.
struct DhtMessage {
  enum class Type : std::uint8_t { put_value, get_value, add_provider, get_providers, find_node };

  // Of each list. The rest is skipped, as are malformed peers and addresses.
  static constexpr std::size_t peers_max = 21;
  static constexpr std::size_t addresses_max = 64;

  // Without the length in front. With `is_cut`, the last field may break off, and is left out.
  static Result<DhtMessage> decode(ByteView bytes, bool is_cut = false);
  // With the length in front.
  [[nodiscard]] Bytes encode() const;

  Type type = Type::find_node;
  Bytes key;
  // The value of the record. Its own key proves nothing.
  Bytes value;
  std::vector<Provider> closer;
  std::vector<Provider> providers;
};

}  // namespace dagferry::routing
