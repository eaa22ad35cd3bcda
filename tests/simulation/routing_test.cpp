// The router against mock DHT servers, delegated routers and DNS.
#include <ranges>

#include "base/frame_reader.hpp"
#include "proto/routing/delegated_router.hpp"
#include "proto/routing/router.hpp"
#include "simulation/common.hpp"
#include "support/ipns.hpp"

namespace dagferry::test {
namespace {

using routing::DhtMessage;
using routing::Provider;

net::Multiaddr multiaddr_of(std::string_view text) { return must(net::Multiaddr::parse(text)); }
net::PeerId made_up_peer(std::size_t number) {
  return net::PeerId::of_key(as_bytes(std::to_string(number)));
}

class DhtServer : public Endpoint, net::Protocol {
 public:
  explicit DhtServer(Simulation& /*simulation*/) { host.add_protocol(*this); }

  [[nodiscard]] Provider contact() const { return {id, {listening}}; }

  std::string_view protocol = routing::Dht::public_protocol;
  net::Multiaddr listening = multiaddr_of("/ip4/11.0.0.1/tcp/1");
  std::vector<Provider> table;
  std::vector<Provider> providers;
  Bytes value;
  // May change a reply, or return false to send none.
  std::function<bool(DhtMessage&)> fault = [](DhtMessage&) { return true; };
  std::size_t request_count = 0;
  std::vector<DhtMessage> offers;

 private:
  [[nodiscard]] std::string_view name() const override { return protocol; }
  void on_accepted(net::StreamRef /*stream*/, Instant /*now*/) override {}
  void on_ended(net::StreamRef stream, Instant /*now*/) override { host.close_stream(stream); }
  void on_failed(net::StreamRef /*stream*/, const Error& /*error*/, Instant /*now*/) override {}

  void on_data(net::StreamRef stream, ByteView data, Instant /*now*/) override {
    const auto frame = must(readers_.try_emplace(stream, 4096).first->second.read(data));
    if (!frame) return;
    ++request_count;
    const DhtMessage request = must(DhtMessage::decode(frame->view()));
    if (request.type == DhtMessage::Type::add_provider) return offers.push_back(request);
    std::map<routing::Distance, const Provider*> sorted;
    for (const Provider& peer : table)
      sorted[routing::distance_between(request.key, peer.peer)] = &peer;
    DhtMessage reply{request.type, request.key, value, {}, providers};
    for (const auto& [distance, peer] : sorted) {
      if (reply.closer.size() < routing::Dht::bucket_size) reply.closer.push_back(*peer);
    }
    if (fault(reply)) host.write(stream, SharedBytes(reply.encode()));
  }

  std::map<net::StreamRef, FrameReader> readers_;
};

// A node with a router, and the HTTP servers and the DNS that it reaches.
class Seeker : public Endpoint, net::HttpClient, net::TextResolver, net::Resolver {
 public:
  struct Page {
    std::string body;
    std::string type = "application/x-ndjson";
    int status = 200;
    Duration delay = 10ms;
    bool stalls = false;
  };

  explicit Seeker(Simulation& simulation) : simulation_(&simulation) {
    router.set_resolver(*this);
    host.set_resolver(*this);
  }
  void handle_timeout(Instant now) override { router.handle_timeout(now); }
  [[nodiscard]] Instant poll_timeout() const override { return router.poll_timeout(); }

  routing::Router router{host, [this]() -> net::HttpClient& { return *this; }, {}};
  // By the start of their URLs. Others are not found.
  std::map<std::string, Page> pages;
  std::vector<net::HttpRequest> requests;
  std::map<std::string, std::string> dnslinks;

 private:
  struct Response : net::HttpResponse {
    [[nodiscard]] const std::optional<net::HttpHead>& head() const override { return known_head; }
    std::optional<Result<void>> read(Bytes& body) override {
      body = to_bytes(as_bytes(known_head ? std::exchange(page.body, {}) : ""));
      return known_head && !page.stalls ? std::optional(Result<void>()) : std::nullopt;
    }

    Page page{.status = 404};
    std::optional<net::HttpHead> known_head;
    std::shared_ptr<Response*> alive = std::make_shared<Response*>(this);
  };

  std::unique_ptr<net::HttpResponse> get(const net::HttpRequest& request,
                                         std::function<void()> wake) override {
    requests.push_back(request);
    auto response = std::make_unique<Response>();
    for (const auto& [start, page] : pages) {
      if (request.url.starts_with(start)) response->page = page;
    }
    simulation_->schedule(response->page.delay, *this,
                          [weak = std::weak_ptr(response->alive), wake] {
                            const auto alive = weak.lock();
                            if (!alive) return;
                            (*alive)->known_head = {(*alive)->page.status, (*alive)->page.type};
                            wake();
                          });
    return response;
  }

  void look_up_text(const std::string& name, TextCallback callback) override {
    if (!dnslinks.contains(name)) return;
    simulation_->schedule(1ms, *this, [this, name, callback = std::move(callback)]() mutable {
      callback(std::vector{"dnslink=" + dnslinks.at(name)});
    });
  }

  // Every name leads to loopback.
  void resolve(const net::Multiaddr& name, Callback callback) override {
    simulation_->schedule(1ms, *this, [this, name, callback = std::move(callback)]() mutable {
      net::Multiaddr address = net::Multiaddr::tcp("127.0.0.1", 1);
      address.peer = name.peer;
      callback(std::vector{address}, simulation_->now());
    });
  }

  Simulation* simulation_;
};

class Routing : public testing::Test {
 protected:
  explicit Routing(Weather weather = {.delay = 20ms}) : simulation(weather) {}

  // Each server knows up to 20 peers for each distance from itself, as in Kademlia.
  void build_dht(std::size_t count) {
    while (servers.size() < count) servers.push_back(&simulation.add<DhtServer>());
    for (DhtServer* server : servers) {
      std::map<int, std::size_t> buckets;
      for (const DhtServer* other : servers) {
        const auto distance =
            routing::distance_between(as_bytes(server->id.multihash()), other->id);
        if (other != server && ++buckets[std::countl_zero(distance[0])] <= 20)
          server->table.push_back(other->contact());
      }
    }
    options.bootstrap = {"/ip4/11.0.0.1/tcp/1/p2p/" + servers[0]->id.to_string()};
  }

  [[nodiscard]] std::vector<DhtServer*> closest_to(ByteView key) const {
    std::vector<DhtServer*> sorted = servers;
    std::erase_if(sorted, [](const DhtServer* server) { return !server->reachable; });
    std::ranges::sort(sorted, {}, [key](const DhtServer* one) {
      return routing::distance_between(key, one->id);
    });
    return sorted;
  }

  void search() {
    const Instant start = simulation.now();
    found.clear();
    std::unique_ptr<routing::ProviderSearch> running;
    const auto drain = [&] {
      while (const std::optional<Provider> provider = running->poll()) {
        if (found.empty()) first_after = simulation.now() - start;
        found.push_back(*provider);
      }
    };
    simulation.act(seeker,
                   [&] { running = seeker.router.find_providers(root, options, drain, start); });
    ASSERT_TRUE(simulation.run_until([&] { return running->is_done(); }, 45s));
    took = simulation.now() - start;
    description = running->describe();
  }

  Result<Target> resolve(const std::string& text) {
    const Instant start = simulation.now();
    std::optional<Result<Target>> result;
    std::unique_ptr<routing::NameSearch> running;
    simulation.act(seeker, [&] {
      running = seeker.router.resolve({.target = must(Target::parse(text)),
                                       .options = options,
                                       .on_done = [&](Result<Target> end) { result = end; }},
                                      start);
    });
    simulation.run_until([&] { return result.has_value(); }, 45s);
    took = simulation.now() - start;
    return must(result);
  }

  static std::string record_of(const net::PeerId& peer, std::string_view address,
                               std::string_view protocol = "transport-bitswap") {
    return fmt::format(R"({{"Schema":"peer","ID":"{}","Addrs":["{}"],"Protocols":["{}"]}})"
                       "\n",
                       peer.to_string(), address, protocol);
  }

  void announce(const std::vector<Cid>& roots) {
    simulation.act(seeker, [&] {
      if (!announcer) {
        announcer.emplace(
            seeker.router.dhts(options).at(0),
            routing::Announcer::Config{own_addresses, [this] { return is_allowed; },
                                       [this](const Result<std::string>& news) {
                                         reports.push_back(news ? *news : news.error().message);
                                       }});
      }
      announcer->set_roots(roots);
    });
  }

  [[nodiscard]] std::size_t offer_count() const {
    std::size_t count = 0;
    for (const DhtServer* server : servers) count += server->offers.size();
    return count;
  }

  Simulation simulation;
  Seeker& seeker = simulation.add<Seeker>();
  std::vector<DhtServer*> servers;
  RoutingOptions options;
  const Cid root = must(Cid::parse("bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"));
  const Provider holder{made_up_peer(0), {multiaddr_of("/ip4/12.0.0.1/tcp/4001")}};

  std::vector<Provider> found;
  Duration first_after{};
  Duration took{};
  std::string description;

  std::vector<net::Multiaddr> own_addresses{multiaddr_of("/ip4/192.168.0.2/tcp/7"),
                                            multiaddr_of("/ip4/13.0.0.1/tcp/7")};
  bool is_allowed = true;
  std::vector<std::string> reports;
  std::optional<routing::Announcer> announcer;
};

class RoutingBySeed : public Routing, public testing::WithParamInterface<std::uint64_t> {
 protected:
  RoutingBySeed()
      : Routing(
            {.seed = GetParam(), .delay = 20ms, .read_bytes_max = GetParam() == 1 ? 7U : 4096U}) {}
};
INSTANTIATE_TEST_SUITE_P(Seeds, RoutingBySeed, testing::Values(1, 2, 3));

TEST_P(RoutingBySeed, DeadAndSilentPeersDoNotSlowALookUpAndItsConnectionsAreClosed) {
  build_dht(120);
  for (std::size_t at = 1; at < servers.size(); ++at) {
    servers[at]->reachable = at % 3 != 0;
    if (at % 9 == 1) servers[at]->fault = [](DhtMessage&) { return false; };
  }
  std::vector<DhtServer*> near = closest_to(root.multihash());
  near[7]->fault = [](DhtMessage&) { return true; };
  near[7]->providers = {holder, {seeker.id, holder.addresses}};
  search();
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].addresses, holder.addresses);
  EXPECT_TRUE(found[0].public_only);
  EXPECT_LT(first_after, 2s);
  EXPECT_LT(took, 5s);
  EXPECT_THAT(description, HasSubstr("answered) named 1 provider"));
  simulation.run_for(20s);
  EXPECT_EQ(seeker.host.connection_count(), 0U);
  EXPECT_EQ(seeker.poll_timeout(), never);

  // The peers that answered are remembered.
  simulation.kill(*servers[0]);
  search();
  EXPECT_EQ(found.size(), near[7] == servers[0] ? 0U : 1U);
}

class RoutingFromAfar : public Routing {
 protected:
  RoutingFromAfar() : Routing({.delay = 250ms}) {}
};

TEST_F(RoutingFromAfar, ASlowLinkIsNotTakenForDeadPeers) {
  build_dht(150);
  closest_to(root.multihash()).at(15)->providers = {holder};
  search();
  EXPECT_EQ(found.size(), 1U);
  EXPECT_LT(simulation.cable_count(), 50U);
}

TEST_F(Routing, LiarsWhoNameEverCloserPeersOrWrongAddressesHideNothing) {
  build_dht(40);
  DhtServer& honest = *closest_to(root.multihash()).at(5);
  honest.providers = {holder};
  std::size_t invented = 0;
  for (std::size_t at = 0; at < servers.size(); at += 4) {
    if (servers[at] == &honest) continue;
    servers[at]->fault = [&](DhtMessage& reply) {
      reply.closer.resize(10);
      reply.closer.push_back({honest.id, {multiaddr_of("/dns/wrong.example/tcp/1")}});
      while (reply.closer.size() < 500) {
        const net::PeerId peer = made_up_peer(++invented);
        if (reply.closer.size() > 21 || routing::distance_between(reply.key, peer)[0] < 4)
          reply.closer.push_back({peer, holder.addresses});
      }
      return true;
    };
  }
  search();
  EXPECT_EQ(found.size(), 1U);
  EXPECT_LT(took, 10s);
}

TEST_F(Routing, AReplyWithThousandsOfProvidersIsReadInPart) {
  build_dht(1);
  for (std::size_t at = 0; at < 20'000; ++at)
    servers[0]->providers.push_back({made_up_peer(at), holder.addresses});
  search();
  EXPECT_EQ(found.size(), DhtMessage::peers_max);
}

TEST_F(Routing, APublicPeerCannotPointAtPrivateAddressesButOneOnTheLanCan) {
  build_dht(3);
  servers[0]->table[0].addresses = {multiaddr_of("/ip4/10.0.0.1/tcp/1")};
  servers[0]->table[1].addresses = {multiaddr_of("/dns/rebound.example/tcp/1")};
  servers[0]->providers = {{holder.peer, {multiaddr_of("/ip4/127.0.0.1/tcp/22")}}};
  search();
  EXPECT_THAT(found, IsEmpty());
  EXPECT_EQ(simulation.cable_count(), 1U);
  EXPECT_THAT(description, HasSubstr("1 with no address that we can use"));

  for (DhtServer* server : servers) server->protocol = routing::Dht::lan_protocol;
  options.bootstrap = {servers[0]->address()};
  search();
  ASSERT_EQ(found.size(), 1U);
  EXPECT_FALSE(found[0].public_only);
  EXPECT_EQ(description, "the LAN DHT (3 peers answered) named 1 provider");
}

TEST_F(Routing, AProviderWithoutAnAddressIsLookedUp) {
  build_dht(30);
  closest_to(root.multihash()).at(0)->providers = {{holder.peer}, {made_up_peer(1)}};
  closest_to(as_bytes(holder.peer.multihash())).at(0)->table.push_back(holder);
  options.routers = {"https://a.example"};
  seeker.pages["https://a.example/routing/v1/peers/bafz"] = {
      record_of(made_up_peer(1), "/ip4/12.0.0.2/tcp/1")};
  search();
  EXPECT_THAT(found,
              testing::UnorderedElementsAre(testing::Field(&Provider::peer, holder.peer),
                                            testing::Field(&Provider::peer, made_up_peer(1))));
}

TEST_F(Routing, LookUpsTakeNoDialFromATransferAndLeaveItsConnectionOpen) {
  build_dht(30);
  for (std::size_t at = 2; at < servers.size(); ++at) servers[at]->reachable = false;
  seeker.host.set_limits({.dials = 1});
  std::vector<std::unique_ptr<routing::ProviderSearch>> searches(100);
  simulation.act(seeker, [&] {
    for (auto& one : searches)
      one = seeker.router.find_providers(root, options, [] {}, simulation.now());
  });
  simulation.run_for(1s);
  std::size_t connected = 0;
  for (const Endpoint* peer : {servers[0], &simulation.add<DhtServer>()}) {
    simulation.act(seeker, [&] {
      seeker.host.dial({multiaddr_of(peer->address())}, false,
                       [&](auto dialled, Instant) { connected += dialled ? 1 : 0; });
    });
  }
  EXPECT_TRUE(simulation.run_until([&] { return connected == 2; }, 500ms));
  simulation.act(seeker, [&] { searches.clear(); });
  simulation.run_for(20s);
  EXPECT_EQ(seeker.host.connection_count(), 2U);
}

TEST_F(Routing, APeerWhoseRequestNeverLeftTheQueueIsNotForgotten) {
  build_dht(1);
  Alarm::Queue never_run;
  routing::DhtMessenger stuck(seeker.host, never_run, routing::Dht::public_protocol);
  const auto dht =
      std::make_shared<routing::Dht>(seeker.host, seeker.router.dhts(options).at(0)->alarms(),
                                     stuck, true, std::vector<Provider>());
  dht->remember(holder);
  std::unique_ptr<routing::Query> query;
  simulation.act(seeker, [&] {
    query = dht->ask({routing::Question::Kind::providers, root}, [] {}, simulation.now());
  });
  ASSERT_TRUE(simulation.run_until([&] { return query->is_done(); }, 45s));
  EXPECT_EQ(dht->known_peers().size(), 1U);
}

TEST_F(Routing, RoutersThatFloodStallOrPointAtPrivateAddressesHideNothing) {
  std::string flood;
  for (std::size_t at = 1; at < 2000; ++at)
    flood += record_of(made_up_peer(at), "/ip4/12.0.0.9/tcp/1");
  seeker.pages = {{"https://flood.example", {.body = flood, .stalls = true}},
                  {"https://noise.example", {.body = std::string(2 << 20, '['), .stalls = true}},
                  {"https://stall.example", {.body = "{", .stalls = true}},
                  {"https://html.example", {"<p>", "text/html"}},
                  {"https://busy.example", {.status = 429}},
                  {"https://private.example/routing/v1/providers",
                   {record_of(made_up_peer(9001), "/ip4/192.168.0.1/tcp/80") +
                    record_of(made_up_peer(9002), "/dns/localhost/tcp/80/http",
                              "transport-ipfs-gateway-http")}},
                  {"https://good.example",
                   {.body = record_of(holder.peer, "/ip4/12.0.0.1/tcp/1") +
                            record_of(holder.peer, "/dns/g.example/tcp/443/https",
                                      "transport-ipfs-gateway-http"),
                    .delay = 1s}}};
  for (const auto& [url, page] : seeker.pages)
    options.routers.push_back(url.substr(0, url.find('/', 8)));
  search();
  ASSERT_EQ(found.size(), routing::ProviderSearch::providers_max / 7 + 1);
  EXPECT_EQ(found.back().peer, holder.peer);
  EXPECT_TRUE(found.back().bitswap && found.back().gateway && found.back().public_only);
  EXPECT_EQ(found.back().addresses.size(), 2U);
  EXPECT_EQ(took, routing::DelegatedRouter::timeout);
  for (const char* part :
       {"noise.example: its answer is larger than 1", "busy.example: it answered HTTP 429",
        "stall.example: no whole answer within 30 s", "'text/html', not JSON",
        "private.example named 2 providers, 2 with no address"})
    EXPECT_THAT(description, HasSubstr(part));
}

TEST_F(Routing, FindingNobodySaysWhoWasAsked) {
  build_dht(1);
  servers[0]->reachable = false;
  options.routers = {"http://me:secret@127.0.0.1:1"};
  search();
  EXPECT_EQ(description,
            "the router http://127.0.0.1:1 knows none; the DHT: no bootstrap peer answered (cannot "
            "connect to the peer: timed out after 8 s with no answer from /ip4/11.0.0.1/tcp/1)");
}

TEST_F(Routing, OnlyThePublicNetworkHasDefaultsAndEachNamedListReplacesItsOwn) {
  using enum RoutingOptions::Network;
  routing::Router& router = seeker.router;
  EXPECT_FALSE(router.can_search({}));
  router.set_defaults({.network = public_ipfs});
  EXPECT_THAT(router.public_notice({}), HasSubstr("DHT, https://cid.contact and"));
  EXPECT_EQ(router.public_notice({.routers = {"http://127.0.0.1"}}), "asking the public IPFS DHT");
  EXPECT_EQ(
      router.public_notice({.routers = {"http://127.0.0.1"}, .bootstrap = {seeker.address()}}), "");
  router.set_defaults({.network = public_ipfs, .routers = {"http://127.0.0.1"}});
  EXPECT_FALSE(router.can_search({.network = none}));
  EXPECT_EQ(seeker.poll_timeout(), never);
}

TEST_F(Routing, ANameGivesTheNewestValidRecordWithoutWaitingForAStalledRouter) {
  build_dht(30);
  const net::PrivateKey key = net::PrivateKey::generate();
  const std::string name = key.public_key().peer_id().to_string();
  const std::vector<DhtServer*> near =
      closest_to(as_bytes("/ipns/" + key.public_key().peer_id().multihash()));
  near[0]->value = sign_ipns_record(net::PrivateKey::generate(), "/ipfs/bafkqaaa", 9);
  options.routers = {"https://old.example"};
  EXPECT_THAT(error_of(resolve("ipns://" + name)),
              is_error(ErrorCode::not_found, "gave an invalid record: its signature is wrong"));

  near[9]->value = sign_ipns_record(key, "/ipns/b.example/1", 2);
  near[1]->value = sign_ipns_record(key, "/ipfs/bafkqaaa", 3, "1969-01-01T00:00:00Z");
  options.routers.emplace_back("https://stall.example");
  seeker.pages = {{"https://old.example/routing/v1/ipns/k51",
                   {std::string(as_text(sign_ipns_record(key, "/ipfs/bafkqaaa", 1))),
                    "application/vnd.ipfs.ipns-record"}},
                  {"https://stall.example", {.delay = 1h}}};
  seeker.dnslinks = {{"_dnslink.a.example", "/ipns/" + name + "/2"},
                     {"_dnslink.b.example", "/ipfs/" + root.to_string() + "/0"}};
  const Target target = must(resolve("ipns://a.example/3"));
  EXPECT_EQ(target.root, root);
  EXPECT_THAT(target.path, ElementsAre("0", "1", "2", "3"));
  EXPECT_LT(took, 6s);
}

TEST_F(Routing, ANameThatLoopsOrIsNeverAnsweredFails) {
  seeker.dnslinks = {{"_dnslink.loop.example", "/ipns/loop.example"}};
  EXPECT_THAT(error_of(resolve("ipns://loop.example")), is_error(ErrorCode::limit, "32 names"));
  EXPECT_THAT(error_of(resolve("ipns://silent.example")), is_error(ErrorCode::timeout, "DNS"));
  EXPECT_THAT(error_of(resolve("ipns://" + seeker.id.to_string())),
              is_error(ErrorCode::invalid_argument, "give a router"));
  EXPECT_THAT(seeker.requests, IsEmpty());
}

TEST_F(Routing, RootsAreAnnouncedToTheClosestPeersAndWeStayConnectedToOurOwn) {
  build_dht(60);
  for (std::size_t at = 3; at < servers.size(); at += 6) servers[at]->reachable = false;
  announce({root, must(Cid::parse("bafkqaaa"))});
  simulation.run_for(20s);
  EXPECT_THAT(reports, ElementsAre("announced 1 root in the DHT, at /ip4/13.0.0.1/tcp/7"));
  EXPECT_THAT(offer_count(), testing::AllOf(testing::Ge(15U), testing::Le(20U)));
  for (const DhtServer* server : closest_to(root.multihash()) | std::views::take(10)) {
    const Provider& offered = server->offers.at(0).providers.at(0);
    EXPECT_EQ(offered.peer, seeker.id);
    EXPECT_THAT(offered.addresses, ElementsAre(own_addresses[1]));
  }
  simulation.run_for(3min);
  EXPECT_EQ(seeker.host.connection_count(), 20U);
  const std::vector<DhtServer*> neighbours = closest_to(as_bytes(seeker.id.multihash()));
  for (DhtServer* server : neighbours | std::views::take(12)) {
    EXPECT_TRUE(seeker.host.find_connection(server->id));
    simulation.kill(*server);
  }
  simulation.run_for(2min);
  EXPECT_GE(seeker.host.connection_count(), 15U);
  announce({});
  simulation.run_for(2min);
  EXPECT_EQ(seeker.host.connection_count(), 0U);
}

TEST_F(Routing, AnnouncingIsRetriedAndRenewedButNotForARootThatWasClosed) {
  build_dht(1);
  servers[0]->reachable = false;
  announce({root});
  simulation.run_for(1h);
  EXPECT_THAT(reports, ElementsAre(HasSubstr("will try again: the DHT: no bootstrap peer")));
  servers[0]->reachable = true;
  simulation.run_for(11min);
  EXPECT_EQ(offer_count(), 1U);
  simulation.run_for(routing::Announcer::renew_interval);
  EXPECT_EQ(offer_count(), 2U);

  const Cid later = routing::Question::about({}, net::PeerId::of_key(Bytes(100))).cid;
  announce({root, later});
  is_allowed = false;
  simulation.run_for(1min);
  EXPECT_EQ(offer_count(), 2U);
  is_allowed = true;
  simulation.run_for(2min);
  EXPECT_EQ(offer_count(), 3U);
}

TEST_F(Routing, BehindANatWeAnnounceTheAddressThatSeveralPeersSee) {
  build_dht(5);
  own_addresses.pop_back();
  const auto see = [this](std::size_t server, const char* ip) {
    seeker.host.address_book().put(servers[server]->id,
                                   {.observed = net::Multiaddr::tcp(ip, 5555)});
  };
  see(0, "14.0.0.1");
  see(1, "13.0.0.1");
  see(2, "13.0.0.1");
  announce({root});
  simulation.run_for(3s);
  EXPECT_THAT(reports, ElementsAre(HasSubstr("no public address")));
  see(3, "13.0.0.1");
  simulation.run_for(10s);
  EXPECT_EQ(reports.back(), "announced 1 root in the DHT, at /ip4/13.0.0.1/tcp/7");
}

}  // namespace
}  // namespace dagferry::test
