#pragma once

#include <optional>
#include <vector>

#include "net/peer_id.hpp"

namespace dagferry::net {

// A self-describing address, such as /ip4/192.0.2.1/tcp/4001. It may name a transport that we lack.
struct Multiaddr {
  // The numbers are those of the multicodec table.
  enum class Code : std::uint16_t {
    ip4 = 4,
    tcp = 6,
    ip6 = 41,
    ip6zone = 42,
    dns = 53,
    dns4 = 54,
    dns6 = 55,
    dnsaddr = 56,
    sctp = 132,
    udp = 273,
    webrtc_direct = 280,
    webrtc = 281,
    p2p_circuit = 290,
    p2p = 421,
    https = 443,
    tls = 448,
    sni = 449,
    noise = 454,
    quic = 460,
    quic_v1 = 461,
    webtransport = 465,
    certhash = 466,
    ws = 477,
    wss = 478,
    http = 480,
    http_path = 481,
  };

  struct Component {
    Code code;
    // In its canonical text form. Empty for a protocol that takes none.
    std::string value;

    [[nodiscard]] std::string_view name() const;
    bool operator==(const Component&) const = default;
  };

  std::vector<Component> components;
  // A final /p2p, which says whom we reach and not how. A relay's /p2p is a component.
  std::optional<PeerId> peer;

  // Both fail with `invalid_argument`.
  static Result<Multiaddr> parse(std::string_view text);
  static Result<Multiaddr> decode(ByteView bytes);
  // `ip` must be an IPv4 or IPv6 address in its canonical form.
  static Multiaddr tcp(std::string ip, std::uint16_t port);
  static Multiaddr quic(std::string ip, std::uint16_t port);

  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] Bytes encode() const;

  [[nodiscard]] bool starts_with(Code code) const;
  [[nodiscard]] bool is_ip() const { return starts_with(Code::ip4) || starts_with(Code::ip6); }
  // Whether it starts with a name that DNS must resolve.
  [[nodiscard]] bool is_name() const;
  // The IP address or the name that it starts with, or nothing.
  [[nodiscard]] std::string_view host() const;
  // The first TCP or UDP port, or zero.
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] Multiaddr without_peer() const { return {components}; }

  [[nodiscard]] bool is_http() const;
  // "http[s]://HOST[:PORT][/PATH]". Fails with `invalid_argument` unless it is HTTP over TCP.
  [[nodiscard]] Result<std::string> to_url() const;

  bool operator==(const Multiaddr&) const = default;
};

}  // namespace dagferry::net
