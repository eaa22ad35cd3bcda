#include "node/addresses.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "dagferry/routing.hpp"
#include "net/address.hpp"
#include "net/multiaddr.hpp"
#include "transfer/addresses.hpp"

namespace dagferry {
namespace {

std::optional<net::Multiaddr> as_http_multiaddr(std::string_view source) {
  Result<net::Multiaddr> address = net::Multiaddr::parse(trim(source));
  if (!address || !address->is_http()) return std::nullopt;
  return *std::move(address);
}

// Leaves all but an HTTP multiaddr as it is.
Result<std::string> as_url_if_http(const std::string& source) {
  std::optional<net::Multiaddr> address = as_http_multiaddr(source);
  if (!address) return source;
  // A URL leaves out its default port, and a gateway's token is filed under that URL.
  const std::uint16_t default_port = TRY(address->to_url()).starts_with("https:") ? 443 : 80;
  if (address->port() == default_port) {
    std::erase_if(address->components,
                  [](const auto& one) { return one.code == net::Multiaddr::Code::tcp; });
  }
  return address->to_url();
}

}  // namespace

Result<std::string> parse_peer_id(std::string_view text) {
  return TRY(net::PeerId::parse(trim(text))).to_string();
}

Result<std::string> parse_listen_address(std::string_view text) {
  return TRY(net::parse_direct_address(text)).to_string();
}

Result<std::string> parse_relay_address(std::string_view text) {
  return parse_bootstrap_address(text);
}

bool is_gateway(std::string_view source) {
  return transfer::is_gateway_url(trim(source)) || as_http_multiaddr(source);
}

Result<GetRequest> detail::normalize_sources(GetRequest request) {
  for (std::string& source : request.sources) source = TRY(as_url_if_http(source));
  const std::string linked = std::exchange(request.target.gateway, {});
  if (!linked.empty() && std::ranges::count(request.sources, linked) == 0)
    request.sources.push_back(linked);
  for (const auto& [gateway, token] : std::exchange(request.gateway_tokens, {}))
    request.gateway_tokens.emplace(TRY(as_url_if_http(gateway)), token);
  return request;
}

}  // namespace dagferry
