// Fetches that name no source, with a finder that lists whom a test says.
#include "simulation/bitswap_peer.hpp"

namespace dagferry::test {
namespace {

class ListedProviders final : public routing::ProviderFinder {
 public:
  ListedProviders(Simulation& simulation, Endpoint& endpoint)
      : simulation_(&simulation), endpoint_(&endpoint) {}

  [[nodiscard]] bool can_search(const RoutingOptions& /*options*/) const override {
    return has_routers;
  }

  std::unique_ptr<routing::ProviderSearch> find_providers(const Cid& cid,
                                                          const RoutingOptions& /*options*/,
                                                          std::function<void()> wake,
                                                          Instant /*now*/) override {
    sought.push_back(cid);
    auto search = std::make_unique<Search>();
    simulation_->schedule(search_time, *endpoint_,
                          [weak = std::weak_ptr(search->found), listed = providers[cid], wake] {
                            if (const auto found = weak.lock()) *found = listed, wake();
                          });
    return search;
  }

  bool has_routers = true;
  Duration search_time = 200ms;
  std::unordered_map<Cid, std::deque<routing::Provider>> providers;
  std::vector<Cid> sought;

 private:
  struct Search final : routing::ProviderSearch {
    std::optional<routing::Provider> poll() override {
      if (!*found || found->value().empty()) return std::nullopt;
      routing::Provider first = found->value().front();
      found->value().pop_front();
      return first;
    }
    [[nodiscard]] bool is_done() const override { return *found && found->value().empty(); }
    [[nodiscard]] std::string describe() const override { return "the list was asked"; }

    std::shared_ptr<std::optional<std::deque<routing::Provider>>> found =
        std::make_shared<std::optional<std::deque<routing::Provider>>>();
  };

  Simulation* simulation_;
  Endpoint* endpoint_;
};

class Search : public testing::Test {
 protected:
  Search() { client.stack.set_finder(finder); }

  void list(const Cid& cid, const Endpoint& peer, routing::Provider provider = {}) {
    provider.peer = peer.id;
    provider.addresses = {must(net::Multiaddr::parse(peer.address())).without_peer()};
    finder.providers[cid].push_back(provider);
  }

  void list_gateway(const Cid& cid, SimulatedGateway* gateway) {
    const std::string name = fmt::format("gateway{}.test", finder.providers[cid].size());
    const net::Multiaddr address = must(net::Multiaddr::parse("/dns/" + name + "/tcp/81/http"));
    if (gateway != nullptr) client.http.gateways[must(address.to_url())] = gateway;
    finder.providers[cid].push_back({.peer = net::PrivateKey::generate().public_key().peer_id(),
                                     .addresses = {address},
                                     .gateway = true});
  }

  BitswapPeer& add_provider(std::span<const Cid> holds, BitswapPeer::Fault fault = {}) {
    auto& peer = simulation.add<BitswapPeer>();
    peer.dag.copy_from(dag, holds);
    peer.fault = fault;
    return peer;
  }

  void list_useless(std::size_t of_each_kind) {
    for (std::size_t count = 0; count < of_each_kind; ++count) {
      auto& unreachable = add_provider({});
      unreachable.reachable = false;
      list(root, unreachable);
      auto& dead = add_provider({});
      simulation.kill(dead);
      list(root, dead);
      list(root, add_provider(cids, BitswapPeer::Fault::silent), {.bitswap = count % 2 == 0});
      list(root, add_provider(cids, BitswapPeer::Fault::lying), {.bitswap = count % 2 == 1});
      list_gateway(root, nullptr);
    }
  }

  Fetch& search(const std::shared_ptr<Disk>& disk = std::make_shared<Disk>()) {
    return client.fetch(
        client, root,
        {.disk = disk, .protocol = Protocol::automatic, .monitor = {}, .search = true});
  }

  Simulation simulation;
  Peer& client = simulation.add<Peer>();
  ListedProviders finder{simulation, client};
  Dag dag;
  Cid root = dag.add_tree(300, 512);
  std::vector<Cid> cids = walk(dag, root).cids;
};

TEST_F(Search, GathersADagFromThreeKindsOfProviderAmongUselessOnes) {
  std::array<std::vector<Cid>, 3> thirds;
  for (std::size_t index = 0; index < cids.size(); ++index)
    thirds.at(index % 3).push_back(cids[index]);
  Dag on_gateway;
  on_gateway.copy_from(dag, thirds[1]);
  SimulatedGateway gateway(on_gateway);
  const Peer& over_graphsync = simulation.add<Peer>();
  over_graphsync.dag().copy_from(dag, thirds[2]);
  list_useless(5);
  list(root, add_provider(thirds[0]));
  list_gateway(root, &gateway);
  list(root, over_graphsync, {.filecoin = true});

  const Fetch& fetch = search();
  ASSERT_EQ(finish(simulation, fetch, 15s), "completed");
  EXPECT_EQ(fetch.disk->written, cids);
  EXPECT_THAT(fetch.phases, testing::Contains(Phase::searching));
  ASSERT_EQ(fetch.ended().sources.size(), 3U);
  for (const SourceShare& share : fetch.ended().sources)
    EXPECT_NEAR(share.blocks, cids.size() / 3.0, 1);
  EXPECT_EQ(fetch.ended().restarts, 0U);
  EXPECT_TRUE(comes_to_rest(simulation, client, over_graphsync));
}

TEST_F(Search, HasRoomForAGoodProviderAfterAHundredDeadGateways) {
  for (int count = 0; count < 100; ++count) list_gateway(root, nullptr);
  list(root, add_provider(cids));
  EXPECT_EQ(finish(simulation, search(), 20s), "completed");
}

TEST_F(Search, UsesOnlyAFewOfManyGoodProviders) {
  for (int count = 0; count < 40; ++count) list(root, add_provider(cids), {.bitswap = true});
  const Fetch& fetch = search();
  EXPECT_EQ(finish(simulation, fetch, 2s), "completed");
  EXPECT_LE(simulation.cable_count(), 8U);
  EXPECT_THAT(finder.sought, ElementsAre(root));
}

TEST_F(Search, GoesOnForABlockThatAllLack) {
  const Cid rare = cids.back();
  for (const bool takes_channels : {false, true}) {
    const Peer& node = simulation.add<Peer>();
    node.dag().copy_from(dag, std::span(cids).first(cids.size() - 1));
    finder.providers.clear();
    finder.sought.clear();
    list(root, node, {.bitswap = !takes_channels});
    list(rare, add_provider(std::span(cids).last(1)));
    EXPECT_EQ(finish(simulation, search(), 5s), "completed");
    EXPECT_THAT(finder.sought, ElementsAre(root, rare));
  }
}

TEST_F(Search, CallsBlocksMissingAfterAFewSearchesInVain) {
  finder.search_time = 10s;
  BitswapPeer& peer = add_provider(cids);
  for (const Cid& leaf : std::span(cids).last(10)) peer.dag.remove(leaf);
  list(root, peer);
  const Fetch& fetch = search();
  EXPECT_EQ(finish(simulation, fetch, 1min), "partial");
  EXPECT_EQ(fetch.ended().missing.count, 10U);
  EXPECT_THAT(fetch.ended().missing.links.at(0).reason, HasSubstr("the list was asked"));
  EXPECT_EQ(finder.sought.size(), 4U);
}

TEST_F(Search, SaysWhoWasAskedIfItFindsNobody) {
  EXPECT_THAT(finish(simulation, search(), 1s),
              HasSubstr("no provider was found: the list was asked"));
  list_useless(2);
  EXPECT_THAT(finish(simulation, search(), 1min),
              testing::AllOf(HasSubstr("10 providers were found, and none gave it"),
                             HasSubstr("the list was asked")));
  finder.has_routers = false;
  EXPECT_THAT(finish(simulation, search(), 1s), HasSubstr("there is nobody to ask"));
}

TEST_F(Search, FailsRatherThanCallTheRestMissingWhenItsProvidersDie) {
  BitswapPeer& peer = add_provider(cids);
  peer.answer_time = 10ms;
  list(root, peer);
  const auto disk = std::make_shared<Disk>();
  const Fetch& fetch = search(disk);
  run_to_block(simulation, fetch, 50);
  simulation.kill(peer);
  EXPECT_THAT(finish(simulation, fetch, 61min), testing::StartsWith("failed"));

  finder.providers.clear();
  const BitswapPeer& next = add_provider(cids);
  list(root, next);
  EXPECT_EQ(finish(simulation, search(disk), 5s), "completed");
  EXPECT_LE(next.wants.size(), cids.size() - 50);
}

TEST_F(Search, TakesUpANewProviderWhileItsOnlyOneIsDown) {
  BitswapPeer& peer = add_provider(cids);
  peer.answer_time = 10ms;
  list(root, peer);
  const Fetch& fetch = search();
  run_to_block(simulation, fetch, 50);
  simulation.kill(peer);
  simulation.run_for(30s);
  list(root, add_provider(cids));
  EXPECT_EQ(finish(simulation, fetch, 5min), "completed");
}

TEST_F(Search, MayComeBetweenTwoRunsThatNameOnePeer) {
  Peer& peer = simulation.add<Peer>();
  peer.dag().copy_from(dag, cids);
  const auto interrupt = [&](const Fetch& fetch) {
    simulation.act(client,
                   [&] { client.transfers.find(fetch.transfer)->interrupt(simulation.now()); });
    ASSERT_TRUE(simulation.run_until([&] { return fetch.done(); }));
  };
  FetchOptions options{.protocol = Protocol::automatic, .monitor = {}};
  const Fetch& first = client.fetch(peer, root, options);
  interrupt(first);
  interrupt(search(options.disk));

  options.priority = 5;
  const Fetch& last = client.fetch(peer, root, options);
  ASSERT_EQ(last.transfer, first.transfer);
  const transfer::Record& record = client.transfers.find(last.transfer)->record();
  ASSERT_EQ(record.info.vouchers.size(), 1U);
  EXPECT_EQ(record.priority, 5);
  EXPECT_EQ(finish(simulation, last), "completed");
}

TEST_F(Search, WaitsWhileRoutingIsTurnedOff) {
  BitswapPeer& peer = add_provider(cids);
  peer.answer_time = 10ms;
  list(root, peer);
  const Fetch& fetch = search();
  run_to_block(simulation, fetch, 50);
  simulation.kill(peer);
  finder.has_routers = false;
  simulation.run_for(150s);
  finder.has_routers = true;
  list(root, add_provider(cids));
  EXPECT_EQ(finish(simulation, fetch, 5min), "completed");
}

TEST_F(Search, AsksNobodyForWhatIsHere) {
  const auto disk = std::make_shared<Disk>();
  disk->dag().copy_from(dag, cids);
  EXPECT_EQ(finish(simulation, search(disk), 1s), "completed");
  EXPECT_THAT(finder.sought, IsEmpty());
}

}  // namespace
}  // namespace dagferry::test
