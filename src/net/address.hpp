// Which addresses this build can use.
#pragma once

#include "net/multiaddr.hpp"

namespace dagferry::net {

// Whether the address is a host followed by /tcp/PORT, or by /udp/PORT/quic-v1, and nothing else.
bool is_tcp_address(const Multiaddr& address);
bool is_quic_address(const Multiaddr& address);

// Fails with `invalid_argument` unless one of our transports takes the address, or it is a /dnsaddr
// name, which may list such addresses.
Result<void> check_address(const Multiaddr& address);
// Multiaddr::parse() with that check.
Result<Multiaddr> parse_address(std::string_view text);

}  // namespace dagferry::net
