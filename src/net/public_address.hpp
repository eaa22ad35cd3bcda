#pragma once

#include "net/multiaddr.hpp"

namespace dagferry::net {

// Of the 4 or 16 bytes of an IP address: false if it is loopback, private, link-local, multicast or
// otherwise reserved, also where an IPv6 address only wraps such an IPv4 address.
bool is_public_ip(ByteView ip);
// For a name, it only rules out those that are local by convention, such as localhost.
bool may_be_public(const Multiaddr& address);
bool is_loopback(const Multiaddr& address);

}  // namespace dagferry::net
