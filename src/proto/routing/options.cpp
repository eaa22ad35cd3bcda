#include "proto/routing/options.hpp"

#include "base/text.hpp"
#include "net/address.hpp"
#include "net/url.hpp"

namespace dagferry {

Result<RoutingOptions::Network> parse_network(std::string_view text) {
  const std::string name = lower_case(trim(text));
  if (name == "public") return RoutingOptions::Network::public_ipfs;
  if (name == "none") return RoutingOptions::Network::none;
  return fail(ErrorCode::invalid_argument, "{} is not a network; choose public or none",
              quote(text));
}

Result<std::string> parse_router_url(std::string_view text) {
  constexpr std::string_view api_path = "/routing/v1";
  std::string url(trim(text));
  const Result<net::Url> parsed = net::Url::parse(url);
  if (!parsed || url.contains('\0') || url.find_first_of("?#") != std::string::npos) {
    return fail(ErrorCode::invalid_argument,
                "a router's URL should look like https://HOST, with no query");
  }
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with(api_path)) url.resize(url.size() - api_path.size());
  return url;
}

Result<std::string> parse_bootstrap_address(std::string_view text) {
  const net::Multiaddr address = TRY(net::parse_direct_address(text));
  if (address.peer) return address.to_string();
  return fail(ErrorCode::invalid_argument,
              "the address {} lacks its peer ID; it must end in /p2p/PEER_ID", quote(text));
}

Result<void> check_options(const RoutingOptions& options) {
  constexpr std::size_t routers_max = 16;
  if (options.routers.size() > routers_max)
    return fail(ErrorCode::invalid_argument, "there may be {} routers", routers_max);
  for (const std::string& router : options.routers) TRY(parse_router_url(router));
  for (const std::string& peer : options.bootstrap) TRY(parse_bootstrap_address(peer));
  return {};
}

RoutingOptions routing::with_defaults(RoutingOptions options, const RoutingOptions& defaults) {
  if (options.network) return options;
  options.network = defaults.network;
  if (options.routers.empty()) options.routers = defaults.routers;
  if (options.bootstrap.empty()) options.bootstrap = defaults.bootstrap;
  return options;
}

}  // namespace dagferry
