#include "net/multiaddr.hpp"

#include <arpa/inet.h>

#include <array>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "base/varint.hpp"
#include "ipld/multibase.hpp"

namespace dagferry::net {
namespace {

using AddressCode = Multiaddr::Code;

// The values from `name` on have a length in front of their binary form.
enum class ValueKind : std::uint8_t { none, ip4, ip6, port, name, peer, multibase, path };

struct AddressProtocol {
  std::string_view name;
  AddressCode code;
  ValueKind value = ValueKind::none;
};

constexpr auto address_protocols = std::to_array<AddressProtocol>({
    {"ip4", AddressCode::ip4, ValueKind::ip4},
    {"ip6", AddressCode::ip6, ValueKind::ip6},
    {"ip6zone", AddressCode::ip6zone, ValueKind::name},
    {"dns", AddressCode::dns, ValueKind::name},
    {"dns4", AddressCode::dns4, ValueKind::name},
    {"dns6", AddressCode::dns6, ValueKind::name},
    {"dnsaddr", AddressCode::dnsaddr, ValueKind::name},
    {"tcp", AddressCode::tcp, ValueKind::port},
    {"udp", AddressCode::udp, ValueKind::port},
    {"sctp", AddressCode::sctp, ValueKind::port},
    {"p2p", AddressCode::p2p, ValueKind::peer},
    {"ipfs", AddressCode::p2p, ValueKind::peer},
    {"p2p-circuit", AddressCode::p2p_circuit},
    {"tls", AddressCode::tls},
    {"sni", AddressCode::sni, ValueKind::name},
    {"noise", AddressCode::noise},
    {"quic", AddressCode::quic},
    {"quic-v1", AddressCode::quic_v1},
    {"webtransport", AddressCode::webtransport},
    {"webrtc", AddressCode::webrtc},
    {"webrtc-direct", AddressCode::webrtc_direct},
    {"certhash", AddressCode::certhash, ValueKind::multibase},
    {"ws", AddressCode::ws},
    {"wss", AddressCode::wss},
    {"http", AddressCode::http},
    {"https", AddressCode::https},
    {"http-path", AddressCode::http_path, ValueKind::path},
});

constexpr char base64url = 'u';

const AddressProtocol& protocol_of(AddressCode code) {
  return *std::ranges::find(address_protocols, code, &AddressProtocol::code);
}

std::size_t fixed_size(ValueKind kind) {
  if (kind == ValueKind::ip4) return sizeof(in_addr);
  if (kind == ValueKind::ip6) return sizeof(in6_addr);
  return kind == ValueKind::port ? sizeof(in_port_t) : 0;
}

bool is_alphanumeric_or(char c, std::string_view others) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         others.contains(c);
}

std::unexpected<Error> invalid_value(const AddressProtocol& protocol, std::string_view text) {
  const bool is_host = protocol.value <= ValueKind::name;
  return fail(ErrorCode::invalid_argument, "{} is not a valid {} {}", quote(text), protocol.name,
              is_host ? "host" : "value");
}

Result<Bytes> value_to_bytes(const AddressProtocol& protocol, std::string_view text) {
  Bytes bytes;
  switch (protocol.value) {
    case ValueKind::none:
      return bytes;
    case ValueKind::ip4:
    case ValueKind::ip6:
      bytes.resize(fixed_size(protocol.value));
      if (text.contains('\0') || ::inet_pton(protocol.value == ValueKind::ip4 ? AF_INET : AF_INET6,
                                             std::string(text).c_str(), bytes.data()) != 1) {
        return invalid_value(protocol, text);
      }
      return bytes;
    case ValueKind::port:
      if (const auto port = parse_number<std::uint16_t>(text)) {
        append_big_endian(bytes, *port, sizeof *port);
        return bytes;
      }
      if (text.empty()) return fail(ErrorCode::invalid_argument, "the port is missing");
      return fail(ErrorCode::invalid_argument, "expected a port from 0 to 65535, not {}",
                  quote(text));
    case ValueKind::name:
      return to_bytes(as_bytes(text));
    case ValueKind::peer:
      return to_bytes(as_bytes(TRY(PeerId::parse(text)).multihash()));
    case ValueKind::multibase:
      if (auto decoded = multibase::decode(text)) return decoded;
      return invalid_value(protocol, text);
    case ValueKind::path:
      return to_bytes(as_bytes(percent_decode(text)));
  }
  std::unreachable();
}

Result<std::string> value_to_text(const AddressProtocol& protocol, ByteView bytes) {
  if (protocol.value != ValueKind::none && bytes.empty()) return invalid_value(protocol, "");
  switch (protocol.value) {
    case ValueKind::none:
      return "";
    case ValueKind::ip4:
    case ValueKind::ip6: {
      std::array<char, INET6_ADDRSTRLEN> text{};
      return ::inet_ntop(protocol.value == ValueKind::ip4 ? AF_INET : AF_INET6, bytes.data(),
                         text.data(), text.size());
    }
    case ValueKind::port:
      return std::to_string(read_big_endian(bytes));
    case ValueKind::name:
      // Other characters could change the meaning of a URL, or upset a terminal.
      if (!std::ranges::all_of(as_text(bytes), [](char c) { return is_alphanumeric_or(c, "-._"); }))
        return invalid_value(protocol, as_text(bytes));
      return std::string(as_text(bytes));
    case ValueKind::peer:
      return TRY(PeerId::from_multihash(bytes)).to_string();
    case ValueKind::multibase:
      return multibase::encode(base64url, bytes);
    case ValueKind::path:
      return percent_encode(as_text(bytes), "-._~");
  }
  std::unreachable();
}

Result<Multiaddr> from_components(std::vector<Multiaddr::Component> components) {
  if (components.empty()) return fail(ErrorCode::invalid_argument, "it is empty");
  Multiaddr address{std::move(components)};
  if (address.components.back().code == AddressCode::p2p) {
    address.peer = TRY(PeerId::parse(address.components.back().value));
    address.components.pop_back();
  }
  return address;
}

Result<Multiaddr> parse_components(std::string_view rest) {
  if (!rest.starts_with('/')) {
    return fail(ErrorCode::invalid_argument, "it should look like /ip4/HOST/tcp/PORT/p2p/PEER_ID");
  }
  const auto next = [&rest] {
    if (!rest.empty()) rest.remove_prefix(1);
    const std::string_view part = rest.substr(0, rest.find('/'));
    rest.remove_prefix(part.size());
    return part;
  };
  std::vector<Multiaddr::Component> components;
  while (rest.size() > 1) {
    const std::string_view name = next();
    const auto* protocol = std::ranges::find(address_protocols, name, &AddressProtocol::name);
    if (protocol == address_protocols.end()) {
      return fail(ErrorCode::invalid_argument,
                  "expected a protocol such as ip4, dns, tcp or p2p, not {}", quote(name));
    }
    const Bytes value =
        TRY(value_to_bytes(*protocol, protocol->value == ValueKind::none ? "" : next()));
    components.push_back({protocol->code, TRY(value_to_text(*protocol, value))});
  }
  return from_components(std::move(components));
}

}  // namespace

std::string_view Multiaddr::Component::name() const { return protocol_of(code).name; }

Result<Multiaddr> Multiaddr::parse(std::string_view text) {
  auto address = parse_components(trim(text));
  if (address) return address;
  // A URL that is given by mistake may have a password before its host.
  const std::size_t user_end =
      trim(text).starts_with('/') ? std::string_view::npos : text.rfind('@');
  const std::string shown = user_end == std::string_view::npos
                                ? std::string(text)
                                : fmt::format("...{}", text.substr(user_end));
  return fail(fmt::format("cannot use the address {}", quote(shown)), address.error());
}

Result<Multiaddr> Multiaddr::decode(ByteView bytes) {
  std::vector<Component> components;
  while (!bytes.empty()) {
    const auto code = read_varint(bytes);
    const auto* protocol = std::ranges::find_if(address_protocols, [&](const AddressProtocol& one) {
      return code == std::to_underlying(one.code);
    });
    if (protocol == address_protocols.end()) {
      return fail(ErrorCode::invalid_argument, "the address has an unknown protocol");
    }
    const std::optional<std::uint64_t> size =
        protocol->value >= ValueKind::name ? read_varint(bytes) : fixed_size(protocol->value);
    if (!size || *size > bytes.size()) {
      return fail(ErrorCode::invalid_argument, "the address is cut short");
    }
    components.push_back({protocol->code, TRY(value_to_text(*protocol, take(bytes, *size)))});
  }
  return from_components(std::move(components));
}

Multiaddr Multiaddr::tcp(std::string ip, std::uint16_t port) {
  const Code family = ip.contains(':') ? Code::ip6 : Code::ip4;
  return {{{family, std::move(ip)}, {Code::tcp, std::to_string(port)}}};
}

Multiaddr Multiaddr::quic(std::string ip, std::uint16_t port) {
  Multiaddr address = tcp(std::move(ip), port);
  address.components.back().code = Code::udp;
  address.components.push_back({Code::quic_v1});
  return address;
}

std::string Multiaddr::to_string() const {
  std::string text;
  for (const Component& component : components) {
    text += fmt::format("/{}", component.name());
    if (!component.value.empty()) text += "/" + component.value;
  }
  return peer ? text + "/p2p/" + peer->to_string() : text;
}

Bytes Multiaddr::encode() const {
  Bytes out;
  const auto add = [&out](Code code, std::string_view text) {
    const AddressProtocol& protocol = protocol_of(code);
    const auto value = value_to_bytes(protocol, text);
    ensure(value.has_value(), "a multiaddr's values are valid");
    append_varint(out, std::to_underlying(code));
    if (protocol.value >= ValueKind::name) append_varint(out, value->size());
    append(out, *value);
  };
  for (const Component& component : components) add(component.code, component.value);
  if (peer) add(Code::p2p, peer->to_string());
  return out;
}

bool Multiaddr::starts_with(Code code) const {
  return !components.empty() && components.front().code == code;
}

bool Multiaddr::is_name() const {
  return starts_with(Code::dns) || starts_with(Code::dns4) || starts_with(Code::dns6) ||
         starts_with(Code::dnsaddr);
}

std::string_view Multiaddr::host() const {
  return is_ip() || is_name() ? components.front().value : std::string_view();
}

std::uint16_t Multiaddr::port() const {
  for (const auto& [code, value] : components) {
    if (code == Code::tcp || code == Code::udp)
      return parse_number<std::uint16_t>(value).value_or(0);
  }
  return 0;
}

bool Multiaddr::is_http() const {
  return std::ranges::any_of(components, [](const Component& one) {
    return one.code == Code::http || one.code == Code::https;
  });
}

Result<std::string> Multiaddr::to_url() const {
  std::span rest(components);
  const auto skip = [&rest](Code code) -> const std::string* {
    if (rest.empty() || rest.front().code != code) return nullptr;
    return &std::exchange(rest, rest.subspan(1)).front().value;
  };
  const bool has_host = !host().empty() && !starts_with(Code::dnsaddr);
  if (has_host) rest = rest.subspan(1);
  const std::string* port = skip(Code::tcp);
  const bool has_tls = skip(Code::tls) != nullptr;
  const std::string* server_name = has_tls ? skip(Code::sni) : nullptr;
  const bool has_https = !has_tls && skip(Code::https) != nullptr;
  const bool has_scheme = has_https || skip(Code::http) != nullptr;
  const std::string* path = skip(Code::http_path);
  if (!has_host || !has_scheme || !rest.empty() ||
      (server_name != nullptr && *server_name != host())) {
    return fail(ErrorCode::invalid_argument,
                "cannot use the address {}: one for HTTP should look like /dns/HOST/tcp/PORT/https",
                quote(to_string()));
  }
  std::string url = has_tls || has_https ? "https://" : "http://";
  url += starts_with(Code::ip6) ? fmt::format("[{}]", host()) : std::string(host());
  if (port != nullptr) url += ":" + *port;
  const std::string decoded_path = path != nullptr ? percent_decode(*path) : "";
  for (const std::string_view segment : split(decoded_path, "/")) {
    url += "/" + percent_encode(segment, "-._~");
  }
  return url;
}

}  // namespace dagferry::net
