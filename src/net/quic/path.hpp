#pragma once

#include "net/multiaddr.hpp"

namespace dagferry::net::quic {

// An IP address and a UDP port.
struct Endpoint {
  // IPv4 takes the first four bytes.
  std::array<std::uint8_t, 16> ip{};
  bool is_v6 = false;
  std::uint16_t port = 0;
  // The interface of a link-local address.
  std::uint32_t zone = 0;

  // The address must start with /ip4 or /ip6.
  static Endpoint of(const Multiaddr& address);
  // From a sockaddr_in or a sockaddr_in6.
  static Endpoint of(const void* socket_address);
  // Fills in one of those, and returns its size.
  std::uint32_t to_socket_address(void* out) const;
  [[nodiscard]] Multiaddr to_multiaddr() const;

  [[nodiscard]] bool is_wildcard() const { return is_all_zeros(ip); }
  auto operator<=>(const Endpoint&) const = default;
};

struct Path {
  // If it is a wildcard, the system chooses the address that a datagram leaves from.
  Endpoint local;
  Endpoint remote;

  bool operator==(const Path&) const = default;
};

// Datagrams of one path, laid end to end. Only the last may be shorter than `size`.
struct Datagrams {
  Path path;
  ByteView bytes;
  std::size_t size = 0;
};

}  // namespace dagferry::net::quic
