// Whom a node may ask for providers and names.
#pragma once

#include <optional>
#include <vector>

#include "dagferry/error.hpp"

namespace dagferry {

// In a request, each member that is left empty is taken from the node's options.
struct RoutingOptions {
  enum class Network : std::uint8_t {
    none,         // Only the hosts named below, and those that these point to.
    public_ipfs,  // Also the public bootstrap peers and routers.
  };

  // If nothing sets it, $DAGFERRY_NETWORK does: "public", which is the default, or "none".
  std::optional<Network> network;
  // The URLs of delegated routers, without /routing/v1. They replace the public ones.
  std::vector<std::string> routers;
  // Multiaddrs of DHT peers, ending in /p2p/PEER_ID. They replace the public ones.
  std::vector<std::string> bootstrap;

  bool operator==(const RoutingOptions&) const = default;
};

}  // namespace dagferry
