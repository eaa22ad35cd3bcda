#pragma once

#include <optional>

#include "net/peer_id.hpp"

namespace dagferry::net {

// The multiaddrs that we can use: a host and a TCP port, or a name that lists such addresses.
struct Multiaddr {
  enum class Kind : std::uint8_t { ip4, ip6, dns, dns4, dns6, dnsaddr };

  Kind kind = Kind::ip4;
  std::string host;
  std::uint16_t port = 0;
  std::optional<PeerId> peer;

  // Fails with `invalid_argument`, also for a transport that we lack.
  static Result<Multiaddr> parse(std::string_view text);

  [[nodiscard]] bool is_ip() const { return kind == Kind::ip4 || kind == Kind::ip6; }
  [[nodiscard]] std::string to_string() const;
  // The binary form of an IP address and its port, without the peer ID.
  [[nodiscard]] Bytes encode() const;
  bool operator==(const Multiaddr&) const = default;
};

}  // namespace dagferry::net
