#include "proto/routing/router.hpp"

#include "net/public_address.hpp"
#include "proto/routing/delegated_router.hpp"
#include "proto/routing/options.hpp"
#include "proto/routing/search.hpp"

namespace dagferry::routing {
namespace {

constexpr std::size_t dhts_remembered = 8;

bool allows_public(const RoutingOptions& options) {
  return options.network == RoutingOptions::Network::public_ipfs;
}

}  // namespace

Router::Router(net::Host& host, std::function<net::HttpClient&()> http, Config config)
    : host_(&host), http_(std::move(http)), config_(std::move(config)) {}

bool Router::can_search(const RoutingOptions& options) const {
  const RoutingOptions all = with_defaults(options, config_.defaults);
  return allows_public(all) || !all.routers.empty() || !all.bootstrap.empty();
}

std::string Router::public_notice(const RoutingOptions& options) const {
  const RoutingOptions all = with_defaults(options, config_.defaults);
  if (!allows_public(all) || (!all.routers.empty() && !all.bootstrap.empty())) return "";
  const std::string routers = fmt::format("{} and {}", public_indexer, public_router);
  if (!all.bootstrap.empty()) return "asking the public IPFS routers, " + routers;
  return "asking the public IPFS DHT" + (all.routers.empty() ? ", " + routers : "");
}

std::unique_ptr<ProviderSearch> Router::find_providers(const Cid& cid,
                                                       const RoutingOptions& options,
                                                       std::function<void()> wake, Instant now) {
  return std::make_unique<Search>(alarms_, systems(options), cid,
                                  host_->key().public_key().peer_id(), std::move(wake), now);
}

std::unique_ptr<NameSearch> Router::resolve(NameRequest request, Instant now) {
  NameSearch::Config config{.systems = systems(request.options),
                            .dns = dns_,
                            .calendar = config_.calendar,
                            .on_done = std::move(request.on_done)};
  if (const std::string notice = public_notice(request.options); !notice.empty())
    config.on_asking = std::bind_front(std::move(request.on_notice), notice);
  for (std::string& url : request.gateways) {
    config.systems.push_back(std::make_shared<DelegatedRouter>(
        alarms_, http_,
        DelegatedRouter::Config{std::move(url), DelegatedRouter::Role::gateway, false,
                                request.ca_file}));
  }
  return std::make_unique<NameSearch>(alarms_, std::move(config), std::move(request.target), now);
}

Systems Router::systems(const RoutingOptions& options) {
  const RoutingOptions all = with_defaults(options, config_.defaults);
  Systems systems;
  const auto add = [&](DelegatedRouter::Config router) {
    systems.push_back(std::make_shared<DelegatedRouter>(alarms_, http_, std::move(router)));
  };
  for (const std::string& url : all.routers) add({parse_router_url(url).value_or("")});
  if (all.routers.empty() && allows_public(all)) {
    add({std::string(public_indexer), DelegatedRouter::Role::indexer, true});
    add({std::string(public_router), DelegatedRouter::Role::router, true});
  }
  std::ranges::move(dhts(options), std::back_inserter(systems));
  return systems;
}

std::vector<std::shared_ptr<Dht>> Router::dhts(const RoutingOptions& options) {
  RoutingOptions all = with_defaults(options, config_.defaults);
  const bool is_built_in = all.bootstrap.empty() && allows_public(all);
  if (is_built_in) all.bootstrap.assign(public_bootstrap.begin(), public_bootstrap.end());
  std::vector<std::shared_ptr<Dht>> found;
  for (const bool is_public : {true, false}) {
    std::vector<Provider> peers;
    for (const std::string& text : all.bootstrap) {
      const Result<net::Multiaddr> address = net::Multiaddr::parse(text);
      if (!address || !address->peer || net::may_be_public(*address) != is_public) continue;
      auto same = std::ranges::find(peers, *address->peer, &Provider::peer);
      if (same == peers.end())
        same = peers.insert(same, {.peer = *address->peer, .public_only = is_built_in});
      same->addresses.push_back(address->without_peer());
    }
    if (!peers.empty()) found.push_back(dht_with(is_public, std::move(peers)));
  }
  return found;
}

std::shared_ptr<Dht> Router::dht_with(bool is_public, std::vector<Provider> bootstrap) {
  std::string key;
  for (const Provider& peer : bootstrap) {
    key += peer.peer.to_string();
    for (const net::Multiaddr& address : peer.addresses) key += address.to_string() + " ";
  }
  if (const auto known = dhts_.find(key); known != dhts_.end()) return known->second;
  if (dhts_.size() >= dhts_remembered)
    std::erase_if(dhts_, [](const auto& one) { return one.second.use_count() == 1; });
  return dhts_[key] =
             std::make_shared<Dht>(*host_, alarms_, is_public ? public_messenger_ : lan_messenger_,
                                   is_public, std::move(bootstrap));
}

}  // namespace dagferry::routing
