#include "net/multiaddr.hpp"

#include <arpa/inet.h>

#include <array>

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace dagferry::net {
namespace {

constexpr std::array<std::string_view, 6> kind_names{"ip4",  "ip6",  "dns",
                                                     "dns4", "dns6", "dnsaddr"};
constexpr std::array<std::string_view, 18> other_transports{
    "udp",  "quic",  "quic-v1", "webtransport", "webrtc", "webrtc-direct",
    "ws",   "wss",   "tls",     "sni",          "noise",  "http",
    "unix", "https", "onion3",  "p2p-circuit",  "sctp",   "ip6zone"};

constexpr std::uint8_t ip4_code = 4;
constexpr std::uint8_t tcp_code = 6;
constexpr std::uint8_t ip6_code = 41;

std::optional<Bytes> ip_bytes(Multiaddr::Kind kind, const std::string& host) {
  const bool is_v4 = kind == Multiaddr::Kind::ip4;
  Bytes bytes(is_v4 ? 4 : 16);
  if (inet_pton(is_v4 ? AF_INET : AF_INET6, host.c_str(), bytes.data()) != 1) return std::nullopt;
  return bytes;
}

std::unexpected<Error> invalid(const std::string& why) {
  return std::unexpected(Error{ErrorCode::invalid_argument, why});
}

std::unexpected<Error> unexpected_part(std::string_view part, std::string_view expected) {
  if (std::ranges::find(other_transports, part) != other_transports.end()) {
    return invalid(fmt::format("unsupported transport {}; dagferry uses plain TCP", quote(part)));
  }
  if (part.empty()) return invalid(fmt::format("{} is missing", expected));
  return invalid(fmt::format("expected {}, not {}", expected, quote(part)));
}

Result<Multiaddr> parse_parts(std::string_view rest) {
  if (!rest.starts_with('/')) return invalid("it should look like /ip4/HOST/tcp/PORT/p2p/PEER_ID");
  const auto next = [&rest] {
    if (!rest.empty()) rest.remove_prefix(1);
    const std::string_view part = rest.substr(0, rest.find('/'));
    rest.remove_prefix(part.size());
    return part;
  };

  Multiaddr address;
  const std::string_view kind = next();
  const auto* known = std::ranges::find(kind_names, kind);
  if (known == kind_names.end()) return unexpected_part(kind, "/ip4, /ip6 or /dns");
  address.kind = static_cast<Multiaddr::Kind>(known - kind_names.begin());
  address.host = next();
  const bool printable =
      std::ranges::all_of(address.host, [](char c) { return c > ' ' && c < 127; });
  if (address.host.empty() || !printable ||
      (address.is_ip() && !ip_bytes(address.kind, address.host))) {
    return invalid(fmt::format("{} is not a valid {} host", quote(address.host), kind));
  }

  if (address.kind != Multiaddr::Kind::dnsaddr) {
    if (const auto transport = next(); transport != "tcp")
      return unexpected_part(transport, "/tcp");
    const std::string_view digits = next();
    const auto port = parse_number<std::uint16_t>(digits);
    if (!port) return unexpected_part(digits, "a port from 0 to 65535");
    address.port = *port;
  }

  if (rest.size() <= 1) return address;
  if (const auto name = next(); name != "p2p" && name != "ipfs") {
    return unexpected_part(name, "/p2p");
  }
  address.peer = TRY(PeerId::parse(next()));
  if (rest.size() > 1) return unexpected_part(next(), "the end");
  return address;
}

}  // namespace

Result<Multiaddr> Multiaddr::parse(std::string_view text) {
  auto address = parse_parts(trim(text));
  if (!address) return fail(fmt::format("cannot use the address {}", quote(text)), address.error());
  return address;
}

std::string Multiaddr::to_string() const {
  std::string text = fmt::format("/{}/{}", kind_names.at(std::to_underlying(kind)), host);
  if (kind != Kind::dnsaddr) text += fmt::format("/tcp/{}", port);
  if (peer) text += "/p2p/" + peer->to_string();
  return text;
}

Bytes Multiaddr::encode() const {
  Bytes out{kind == Kind::ip4 ? ip4_code : ip6_code};
  append(out, ip_bytes(kind, host).value_or(Bytes(kind == Kind::ip4 ? 4 : 16)));
  out.push_back(tcp_code);
  append_big_endian(out, port, 2);
  return out;
}

}  // namespace dagferry::net
