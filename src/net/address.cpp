#include "net/address.hpp"

#include "base/text.hpp"
#include "net/quic/library.hpp"

namespace dagferry::net {
namespace {

constexpr std::array tcp_codes{Multiaddr::Code::tcp};
constexpr std::array quic_codes{Multiaddr::Code::udp, Multiaddr::Code::quic_v1};

bool follows_host(const Multiaddr& address, std::span<const Multiaddr::Code> codes) {
  return !address.host().empty() && !address.starts_with(Multiaddr::Code::dnsaddr) &&
         std::ranges::equal(std::span(address.components).subspan(1), codes, {},
                            &Multiaddr::Component::code);
}

}  // namespace

bool is_tcp_address(const Multiaddr& address) { return follows_host(address, tcp_codes); }
bool is_quic_address(const Multiaddr& address) { return follows_host(address, quic_codes); }

bool is_circuit(const Multiaddr& address) {
  return !address.components.empty() &&
         address.components.back().code == Multiaddr::Code::p2p_circuit;
}

Multiaddr relay_of(const Multiaddr& circuit) {
  const auto id = circuit.components.end() - 2;
  return {{circuit.components.begin(), id}, PeerId::parse(id->value).value_or(PeerId())};
}

Multiaddr circuit_through(const Multiaddr& relay, std::optional<PeerId> peer) {
  Multiaddr circuit{relay.components, std::move(peer)};
  circuit.components.push_back({Multiaddr::Code::p2p, relay.peer.value_or(PeerId()).to_string()});
  circuit.components.push_back({Multiaddr::Code::p2p_circuit, ""});
  return circuit;
}

Result<void> check_address(const Multiaddr& address) {
  using enum Multiaddr::Code;
  if (is_circuit(address)) {
    if (address.components.size() < 2 || (address.components.end() - 2)->code != p2p)
      return fail(ErrorCode::invalid_argument, "/p2p/RELAY_ID is missing before /p2p-circuit");
    const Multiaddr relay = relay_of(address);
    if (!is_circuit(relay)) return check_address(relay);
    return fail(ErrorCode::invalid_argument, "a relay cannot be reached through another");
  }
  for (const Multiaddr::Component& one : address.components) {
    if (one.code == tcp || one.code == udp || one.code == quic_v1 || one.code == p2p ||
        !Multiaddr{{one}}.host().empty()) {
      continue;
    }
    return fail(ErrorCode::invalid_argument,
                "unsupported transport {}; dagferry uses /tcp/PORT and /udp/PORT/quic-v1",
                quote(one.name()));
  }
  if (address.host().empty()) {
    return fail(ErrorCode::invalid_argument, "it must start with /ip4, /ip6 or /dns");
  }
  std::span rest = std::span(address.components).subspan(1);
  const auto skip = [&rest](Multiaddr::Code code) {
    const bool is_next = !rest.empty() && rest.front().code == code;
    if (is_next) rest = rest.subspan(1);
    return is_next;
  };
  if (!address.starts_with(dnsaddr) && !skip(tcp)) {
    if (!skip(udp)) return fail(ErrorCode::invalid_argument, "/tcp or /udp is missing");
    if (!skip(quic_v1)) return fail(ErrorCode::invalid_argument, "/quic-v1 is missing");
    TRY(quic::check_built_in());
  }
  if (rest.empty()) return {};
  return fail(ErrorCode::invalid_argument, "it has one /{} too many", rest.front().name());
}

Result<Multiaddr> parse_address(std::string_view text) {
  Multiaddr address = TRY(Multiaddr::parse(text));
  if (const auto usable = check_address(address); !usable) {
    return fail(fmt::format("cannot use the address {}", quote(text)), usable.error());
  }
  return address;
}

Result<Multiaddr> parse_direct_address(std::string_view text) {
  Multiaddr address = TRY(parse_address(text));
  if (!is_circuit(address)) return address;
  return fail(ErrorCode::invalid_argument,
              "cannot use the address {} here, because it leads through a relay", quote(text));
}

}  // namespace dagferry::net
