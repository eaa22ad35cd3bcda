#pragma once

#include "net/multiaddr.hpp"

namespace dagferry::net {

// Fails with `invalid_argument` unless the address is a host and a TCP port, or a /dnsaddr name,
// which may list such addresses.
Result<void> check_tcp_address(const Multiaddr& address);
// Multiaddr::parse() with that check.
Result<Multiaddr> parse_tcp_address(std::string_view text);

}  // namespace dagferry::net
