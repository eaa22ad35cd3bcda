#pragma once

#include "dagferry/routing.hpp"
#include "net/multiaddr.hpp"

namespace dagferry::routing {

// The public network, as Kubo lists it.
inline constexpr std::string_view public_indexer = "https://cid.contact";
inline constexpr std::string_view public_router = "https://delegated-ipfs.dev";
inline constexpr auto public_bootstrap = std::to_array<std::string_view>({
    "/dnsaddr/bootstrap.libp2p.io/p2p/QmNnooDu7bfjPFoTZYxMNLWUQJyrVwtbZg5gBMjTezGAJN",
    "/dnsaddr/bootstrap.libp2p.io/p2p/QmQCU2EcMqAqQPR2i9bChDtGNJchTbq5TbXJJ16u19uLTa",
    "/dnsaddr/bootstrap.libp2p.io/p2p/QmbLHAnMoJPWSCR5Zhtx6BHJX9KiKNN6tpvbUcqanj75Nb",
    "/dnsaddr/bootstrap.libp2p.io/p2p/QmcZf59bWwK5XFi76CZX8cbJ4BhTzzA3gU1ZjYZcYW3dwt",
    "/dnsaddr/va1.bootstrap.libp2p.io/p2p/12D3KooWKnDdG3iXw9eTFijk3EWSunZcFi54Zka4wmtqtt6rPxc8",
    "/ip4/104.131.131.82/tcp/4001/p2p/QmaCpDMGvV2BGHeYERUEnRQAwe3N8SzbUtfsmvsqQLuvuJ",
});

// Unless `options` name a network, they take from `defaults` what they leave empty.
RoutingOptions with_defaults(RoutingOptions options, const RoutingOptions& defaults);

}  // namespace dagferry::routing
