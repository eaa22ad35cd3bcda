#include "net/tcp/address.hpp"

#include "base/text.hpp"

namespace dagferry::net {

Result<void> check_tcp_address(const Multiaddr& address) {
  using enum Multiaddr::Code;
  for (const Multiaddr::Component& one : address.components) {
    if (one.code == tcp || one.code == p2p || !Multiaddr{{one}}.host().empty()) continue;
    return fail(ErrorCode::invalid_argument, "unsupported transport {}; dagferry uses plain TCP",
                quote(one.name()));
  }
  if (address.host().empty()) {
    return fail(ErrorCode::invalid_argument, "it must start with /ip4, /ip6 or /dns");
  }
  std::span rest = std::span(address.components).subspan(1);
  if (!address.starts_with(dnsaddr)) {
    if (rest.empty() || rest.front().code != tcp) {
      return fail(ErrorCode::invalid_argument, "/tcp is missing");
    }
    rest = rest.subspan(1);
  }
  if (rest.empty()) return {};
  return fail(ErrorCode::invalid_argument, "it has one /{} too many", rest.front().name());
}

Result<Multiaddr> parse_tcp_address(std::string_view text) {
  Multiaddr address = TRY(Multiaddr::parse(text));
  if (const auto usable = check_tcp_address(address); !usable) {
    return fail(fmt::format("cannot use the address {}", quote(text)), usable.error());
  }
  return address;
}

}  // namespace dagferry::net
