#include "simulation/bitswap_peer.hpp"

namespace dagferry::test {
namespace {

class BitswapClient : public testing::Test {
 protected:
  explicit BitswapClient(Weather weather = {}) : simulation(weather) {}

  static FetchOptions automatic() { return {.protocol = Protocol::automatic, .monitor = {}}; }

  Simulation simulation;
  Peer& client = simulation.add<Peer>();
  BitswapPeer& peer = simulation.add<BitswapPeer>();
};

TEST_F(BitswapClient, TakesOverWhenThePeerRefusesGraphSync) {
  const Cid root = peer.dag.add_tree(3000, 64, 2000);
  const Fetch& fetch = client.fetch(peer, root, automatic());
  ASSERT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.disk->written, walk(peer.dag, root).cids);
  EXPECT_EQ(client.all_transfers().back().protocol, Protocol::bitswap);
  EXPECT_EQ(fetch.ended().restarts, 0U);
  EXPECT_EQ(fetch.ended().sources.size(), 1U);
  EXPECT_EQ(peer.wants.size(), peer.dag.size());
  EXPECT_THAT(peer.ledger_peak, testing::AllOf(testing::Gt(500U), testing::Le(1024U)));
  EXPECT_TRUE(comes_to_rest(simulation, client, client));
}

TEST_F(BitswapClient, SaysSoIfThePeerSpeaksNeither) {
  Endpoint& other = simulation.add<BitswapPeer>("/other/1.0.0");
  const Cid root = peer.dag.add_leaf(1, 10);
  EXPECT_THAT(finish(simulation, client.fetch(other, root, automatic()), 1s),
              HasSubstr("speaks neither GraphSync nor Bitswap"));
  EXPECT_THAT(finish(simulation, client.fetch(peer, root), 1s),
              HasSubstr("does not speak /ipfs/graphsync"));
}

TEST_F(BitswapClient, NamesAMissingBlockAndCancelsItsWant) {
  const Cid root = peer.dag.add_tree(40, 64);
  const Cid gone = walk(peer.dag, root).cids.back();
  peer.dag.remove(gone);
  const Fetch& fetch = client.fetch(peer, root, automatic());
  ASSERT_EQ(finish(simulation, fetch, 1s), "partial");
  EXPECT_EQ(fetch.ended().missing.links.at(0).cid, gone);
  simulation.run_for(1s);
  EXPECT_THAT(peer.ledger, IsEmpty());
}

TEST_F(BitswapClient, TakesTheSilenceOfVersion11AsALack) {
  auto& old = simulation.add<BitswapPeer>(bitswap::Wire::protocol_1_1);
  const Cid root = old.dag.add_tree(40, 64);
  EXPECT_EQ(finish(simulation, client.fetch(old, root, automatic()), 1s), "completed");
  old.dag.remove(walk(old.dag, root).cids.back());
  EXPECT_EQ(finish(simulation, client.fetch(old, root, automatic()), 20s), "partial");
}

TEST_F(BitswapClient, GetsAnEmptyBlockThatGoOnlyClaimsToHave) {
  const Cid root = peer.dag.add(Bytes());
  EXPECT_EQ(finish(simulation, client.fetch(peer, root, automatic()), 1s), "completed");
}

TEST_F(BitswapClient, RepeatsWantsThatWereDropped) {
  const Cid root = peer.dag.add_tree(400, 64, 400);
  const Fetch& fetch = client.fetch(peer, root, automatic());
  ASSERT_TRUE(simulation.run_until([&] { return !peer.wants.empty(); }));
  peer.drops = 20;
  EXPECT_EQ(finish(simulation, fetch, 10s), "completed");
  EXPECT_EQ(peer.drops, 0U);
  EXPECT_EQ(fetch.ended().restarts, 0U);
}

TEST_F(BitswapClient, GivesUpOnALiarAndOnASilentPeer) {
  const Cid root = peer.dag.add_tree(40, 64);
  peer.fault = BitswapPeer::Fault::lying;
  const Fetch& lied_to = client.fetch(peer, root, automatic());
  EXPECT_THAT(finish(simulation, lied_to, 10s), HasSubstr("do not match what we asked for"));
  EXPECT_EQ(lied_to.disk->dag().size(), 0U);

  peer.fault = BitswapPeer::Fault::silent;
  FetchOptions options = automatic();
  options.monitor.max_restarts = 1;
  EXPECT_THAT(finish(simulation, client.fetch(peer, root, options), 80s), HasSubstr("stalled"));
}

TEST_F(BitswapClient, FailsOnAMalformedMessage) {
  peer.fault = BitswapPeer::Fault::silent;
  const Fetch& fetch = client.fetch(peer, peer.dag.add_leaf(1, 10), automatic());
  ASSERT_TRUE(simulation.run_until([&] { return !peer.wants.empty(); }));
  peer.send(client, {{SharedBytes(Bytes{2, 0x1A, 0x7F})}, 3});
  EXPECT_THAT(finish(simulation, fetch, 1s), HasSubstr("Bitswap message is malformed"));
}

TEST_F(BitswapClient, GoesOnAfterALostConnectionAndAfterAPause) {
  const Cid root = peer.dag.add_tree(600, 1024);
  peer.answer_time = 5ms;
  const Fetch& fetch = client.fetch(peer, root, automatic());
  run_to_block(simulation, fetch, 100);
  simulation.break_a_cable(false);
  run_to_block(simulation, fetch, 200);
  const auto paused = client.pause(fetch.id);
  simulation.run_for(1min);
  ASSERT_TRUE(paused->has_value());
  EXPECT_THAT(peer.ledger, IsEmpty());
  EXPECT_FALSE(fetch.done());
  must(client.command(fetch.transfer, &transfer::Transfer::resume));
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().restarts, 1U);
  EXPECT_EQ(fetch.disk->written, walk(peer.dag, root).cids);
}

TEST_F(BitswapClient, SharesOneWantlistAmongFetches) {
  const Cid root = peer.dag.add_tree(1500, 64, 1500);
  const Cid other = peer.dag.add_tree(1500, 64, 1500, 1);
  const Fetch& first = client.fetch(peer, root, automatic());
  const Fetch& same = client.fetch(peer, root, automatic());
  const Fetch& third = client.fetch(peer, other, automatic());
  for (const Fetch* fetch : {&first, &same, &third})
    EXPECT_EQ(finish(simulation, *fetch, 2s), "completed");
  EXPECT_LE(peer.ledger_peak, 1024U);
}

TEST_F(BitswapClient, KeepsToTheRateOfTheFetchWithoutHoldingUpAnother) {
  const Cid root = peer.dag.add_tree(256, 16 << 10);
  const Instant start = simulation.now();
  FetchOptions options = automatic();
  options.rate_limit = 100 << 10;
  const Fetch& slow = client.fetch(peer, root, options);
  simulation.run_for(10s);
  EXPECT_LT(client.stats(peer).traffic.received_bytes, 1300U << 10);
  EXPECT_EQ(
      finish(simulation, client.fetch(peer, peer.dag.add_tree(256, 1024, 16, 1), automatic()), 1s),
      "completed");
  EXPECT_EQ(finish(simulation, slow), "completed");
  EXPECT_EQ(slow.ended().restarts, 0U);
  EXPECT_NEAR((slow.ended_at - start) / 1s, 41, 2);
}

TEST_F(BitswapClient, KeepsToTheRateOfTheNode) {
  Peer& limited = simulation.add<Peer>(Limits{.receive_rate = 100 << 10});
  const Instant start = simulation.now();
  const Fetch& fetch = limited.fetch(peer, peer.dag.add_tree(256, 16 << 10), automatic());
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().restarts, 0U);
  EXPECT_NEAR((fetch.ended_at - start) / 1s, 41, 2);
}

class BitswapOnALongLink : public BitswapClient {
 protected:
  BitswapOnALongLink() : BitswapClient({.delay = 50ms, .socket_buffer_bytes = 64 << 20}) {}
};

TEST_F(BitswapOnALongLink, AsksForAllLevelsAtOnce) {
  const Cid root = peer.dag.add_tree(2048, 64, 8);
  peer.close_time = 100ms;
  EXPECT_EQ(finish(simulation, client.fetch(peer, root, automatic()), 4s), "completed")
      << "a round trip for each of the 293 inner blocks would take 40 s";
  EXPECT_EQ(peer.wants.size(), peer.dag.size()) << "no answer is lost for want of a stream";
}

TEST(BitswapBetweenNodes, TakesNoLateBlockForAWrongOne) {
  Simulation simulation({.bytes_per_second = 16 << 10, .socket_buffer_bytes = 1 << 20});
  Peer& client = simulation.add<Peer>();
  Peer& server = simulation.add<Peer>();
  const Fetch& fetch = client.fetch(server, server.dag().add_tree(64, 4096, 8),
                                    {.protocol = Protocol::bitswap, .monitor = {}});
  run_to_block(simulation, fetch, 3);
  // Each time, the same blocks are queued once more.
  for (int count = 0; count < 4; ++count) {
    client.pause(fetch.id);
    simulation.run_for(100ms);
    must(client.command(fetch.transfer, &transfer::Transfer::resume));
    simulation.run_for(100ms);
  }
  const Fetch& next = client.fetch(server, server.dag().add_leaf(1, 10),
                                   {.protocol = Protocol::bitswap, .monitor = {}});
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(finish(simulation, next), "completed");
  EXPECT_EQ(next.ended().restarts, 0U);
}

TEST(BitswapBetweenNodes, MovesRandomTreesInAnyWeather) {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE(seed);
    Simulation simulation({.seed = seed, .read_bytes_max = seed % 4 == 0 ? 7UZ : 64 << 10});
    Peer& client = simulation.add<Peer>();
    Peer& server = simulation.add<Peer>();
    Peer& mirror = simulation.add<Peer>();
    const Cid root = server.dag().add_tree(60, seed % 4 == 0 ? 50 : simulation.pick(20'000),
                                           2 + simulation.pick(9));
    mirror.dag().copy_from(server.dag(), server.dag().cids());
    const Fetch& fetch = client.fetch(
        server, root, {.protocol = Protocol::bitswap, .monitor = {}, .more_sources = {&mirror}});
    run_to_block(simulation, fetch, 1 + simulation.pick(20));
    simulation.break_a_cable(seed % 2 == 0);
    ASSERT_EQ(finish(simulation, fetch), "completed");
    EXPECT_EQ(fetch.disk->written, walk(server.dag(), root).cids);
    simulation.run_for(1min);
    EXPECT_TRUE(comes_to_rest(simulation, client, server));
    EXPECT_TRUE(mirror.is_at_rest());
    EXPECT_EQ(server.count(Kind::request_queued), 0U);
  }
}

}  // namespace
}  // namespace dagferry::test
