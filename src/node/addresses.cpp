#include "node/addresses.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "base/limits.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "dagferry/routing.hpp"
#include "net/address.hpp"
#include "net/multiaddr.hpp"
#include "runtime/resolver.hpp"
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

Result<std::vector<std::string>> detail::expand_fleet_names(
    const std::vector<std::string>& sources) {
  std::vector<std::string> expanded;
  for (const std::string& source : sources) {
    const Result<net::Multiaddr> name = net::Multiaddr::parse(trim(source));
    if (!name || name->peer || name->components.size() != 1 ||
        !name->starts_with(net::Multiaddr::Code::dnsaddr)) {
      expanded.push_back(source);
      continue;
    }
    std::set<std::string> peers;
    for (const net::Multiaddr& listed : TRY(runtime::resolve(*name))) {
      if (listed.peer) peers.insert(net::Multiaddr{name->components, listed.peer}.to_string());
    }
    if (peers.empty()) return fail(ErrorCode::unreachable, "{} lists no peer", name->host());
    // Each process has an order of its own, so that a fleet's clients spread over its nodes.
    static const std::int64_t seed = random_number();
    std::vector<std::string> shuffled(peers.begin(), peers.end());
    std::ranges::shuffle(shuffled, std::mt19937_64(static_cast<std::uint64_t>(seed)));
    shuffled.resize(std::min<std::size_t>(shuffled.size(), limits::sources));
    std::ranges::move(shuffled, std::back_inserter(expanded));
  }
  return expanded;
}

Result<GetRequest> detail::normalize_sources(GetRequest request) {
  request.sources = TRY(expand_fleet_names(request.sources));
  for (std::string& source : request.sources) source = TRY(as_url_if_http(source));
  const std::string linked = std::exchange(request.target.gateway, {});
  if (!linked.empty() && std::ranges::count(request.sources, linked) == 0)
    request.sources.push_back(linked);
  for (const auto& [gateway, token] : std::exchange(request.gateway_tokens, {}))
    request.gateway_tokens.emplace(TRY(as_url_if_http(gateway)), token);
  return request;
}

}  // namespace dagferry
