// Whom a node may ask for providers and names.
#pragma once

#include <optional>
#include <vector>

#include "dagferry/error.hpp"

namespace dagferry {

// A request that sets `network` stands alone. Any other takes what it leaves empty from the node.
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

// Each fails with the mistake. The last two give the form that dagferry uses.
Result<RoutingOptions::Network> parse_network(std::string_view text);
Result<std::string> parse_router_url(std::string_view text);
Result<std::string> parse_bootstrap_address(std::string_view text);
// Fails with `invalid_argument` where a request with these options would.
Result<void> check_options(const RoutingOptions& options);

}  // namespace dagferry
