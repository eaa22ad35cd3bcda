#include "net/quic/path.hpp"

#include <arpa/inet.h>

namespace dagferry::net::quic {

Endpoint Endpoint::of(const Multiaddr& address) {
  Endpoint endpoint{.is_v6 = address.starts_with(Multiaddr::Code::ip6), .port = address.port()};
  ::inet_pton(endpoint.is_v6 ? AF_INET6 : AF_INET, std::string(address.host()).c_str(),
              endpoint.ip.data());
  return endpoint;
}

Endpoint Endpoint::of(const void* socket_address) {
  Endpoint endpoint;
  sockaddr_in v4{};
  std::memcpy(&v4, socket_address, sizeof v4);
  if (v4.sin_family == AF_INET) {
    std::memcpy(endpoint.ip.data(), &v4.sin_addr, sizeof v4.sin_addr);
    endpoint.port = ntohs(v4.sin_port);
    return endpoint;
  }
  sockaddr_in6 v6{};
  std::memcpy(&v6, socket_address, sizeof v6);
  return {std::bit_cast<decltype(ip)>(v6.sin6_addr), true, ntohs(v6.sin6_port), v6.sin6_scope_id};
}

std::uint32_t Endpoint::to_socket_address(void* out) const {
  if (is_v6) {
    const sockaddr_in6 v6{AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(ip), zone};
    std::memcpy(out, &v6, sizeof v6);
    return sizeof v6;
  }
  sockaddr_in v4{AF_INET, htons(port)};
  std::memcpy(&v4.sin_addr, ip.data(), sizeof v4.sin_addr);
  std::memcpy(out, &v4, sizeof v4);
  return sizeof v4;
}

Multiaddr Endpoint::to_multiaddr() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return Multiaddr::quic(
      ::inet_ntop(is_v6 ? AF_INET6 : AF_INET, ip.data(), text.data(), text.size()), port);
}

}  // namespace dagferry::net::quic
