// Which addresses this build can use.
#pragma once

#include "net/multiaddr.hpp"

namespace dagferry::net {

// Whether the address is a host followed by /tcp/PORT, or by /udp/PORT/quic-v1, and nothing else.
bool is_tcp_address(const Multiaddr& address);
bool is_quic_address(const Multiaddr& address);

// A circuit is a way through a relay: RELAY_ADDRESS/p2p/RELAY/p2p-circuit, and then the peer.
bool is_circuit(const Multiaddr& address);
// The relay's address, with its peer ID. The circuit must have passed check_address().
Multiaddr relay_of(const Multiaddr& circuit);
// `relay` must have a peer ID.
Multiaddr circuit_through(const Multiaddr& relay, std::optional<PeerId> peer = {});

// Fails with `invalid_argument` unless one of our transports takes the address, or it is a /dnsaddr
// name, which may list such addresses, or a circuit through either.
Result<void> check_address(const Multiaddr& address);
// Multiaddr::parse() with that check.
Result<Multiaddr> parse_address(std::string_view text);
// The same where a circuit is of no use.
Result<Multiaddr> parse_direct_address(std::string_view text);

}  // namespace dagferry::net
