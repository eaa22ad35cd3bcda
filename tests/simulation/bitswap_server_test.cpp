#include "simulation/bitswap_peer.hpp"

namespace dagferry::test {
namespace {

using bitswap::Want;

class BitswapServer : public testing::Test {
 protected:
  Peer& add_server(Limits limits = {}, std::shared_ptr<Policy> policy = nullptr) {
    Peer& server = simulation.add<Peer>(limits, std::move(policy));
    simulation.connect(asker, server);
    return server;
  }

  static std::vector<Want> add_leaves(const Peer& server, std::size_t count, std::size_t size) {
    std::vector<Want> wants;
    wants.reserve(count);
    for (std::size_t seed = 0; seed < count; ++seed)
      wants.push_back({.cid = server.dag().add_leaf(seed, size), .send_dont_have = true});
    return wants;
  }

  [[nodiscard]] std::vector<std::pair<Cid, bool>> presences() const {
    std::vector<std::pair<Cid, bool>> all;
    all.reserve(asker.presences.size());
    for (const bitswap::Presence& one : asker.presences) all.emplace_back(one.cid, one.has_block);
    return all;
  }

  Simulation simulation;
  BitswapPeer& asker = simulation.add<BitswapPeer>();
};

TEST_F(BitswapServer, AnswersEachKindOfWantByPriority) {
  const Peer& server = add_server();
  Dag& dag = server.dag();
  const Cid empty = dag.add(Bytes());
  const Cid small = dag.add_leaf(1, 1024);
  const Cid medium = dag.add_leaf(2, 1025);
  const Cid large = dag.add_leaf(3, 2 * mebibyte);
  const Cid absent = asker.dag.add_leaf(4, 10);
  const Cid cancelled = dag.add_leaf(5, 10);
  asker.want(server, {{.cid = large, .priority = -1},
                      {.cid = cancelled},
                      {.cid = small, .priority = 5, .is_have = true},
                      {.cid = medium, .priority = 4, .is_have = true},
                      {.cid = empty, .priority = 9},
                      {.cid = absent, .send_dont_have = true},
                      {.cid = asker.dag.add_leaf(6, 10)},
                      {.cid = cancelled, .is_cancel = true}});
  simulation.run_for(1s);
  EXPECT_THAT(asker.blocks, ElementsAre(empty, small, large));
  EXPECT_THAT(presences(), ElementsAre(std::pair(medium, true), std::pair(absent, false)));
  EXPECT_EQ(server.stats(asker).bitswap.sent_blocks, 3U);
  EXPECT_GT(server.stack.totals().traffic.sent_bytes, 2 * mebibyte);
  EXPECT_TRUE(server.is_at_rest());
}

TEST_F(BitswapServer, SendsNoPresenceInVersion11) {
  Peer& server = simulation.add<Peer>();
  auto& old = simulation.add<BitswapPeer>(bitswap::Wire::protocol_1_1);
  simulation.connect(old, server);
  const Cid here = server.dag().add_leaf(1, 5000);
  old.want(server, {{.cid = here}, {.cid = old.dag.add_leaf(2, 10), .send_dont_have = true}});
  simulation.run_for(1s);
  EXPECT_THAT(old.blocks, ElementsAre(here));
  EXPECT_THAT(old.presences, IsEmpty());
}

TEST_F(BitswapServer, ShowsNothingToARefusedPeerNorPastAPolicy) {
  Peer& guarded = add_server();
  guarded.machine->gate = [](const auto&, const auto&) { return fail(ErrorCode::rejected, "no"); };
  for (Peer* server : {&guarded, &add_server({}, std::make_shared<Policy>())}) {
    const Cid small = server->dag().add_leaf(1, 10);
    const Cid large = server->dag().add_leaf(2, 5000);
    asker.presences.clear();
    asker.want(*server, {{.cid = small, .send_dont_have = true},
                         {.cid = large, .is_have = true, .send_dont_have = true}});
    simulation.run_for(1s);
    EXPECT_THAT(asker.blocks, IsEmpty());
    EXPECT_THAT(presences(), ElementsAre(std::pair(small, false), std::pair(large, false)));
  }
}

TEST_F(BitswapServer, DropsWhatIsQueuedWhenAccessIsRevoked) {
  Peer& server = add_server({.send_rate = 64 << 10});
  asker.want(server, add_leaves(server, 64, 16 << 10));
  simulation.run_for(2s);
  server.machine->gate = [](const auto&, const auto&) { return fail(ErrorCode::rejected, "no"); };
  simulation.act(server, [&] { server.stack.bitswap().server().revoke(server.machine->gate); });
  simulation.run_for(10ms);
  const std::size_t received = asker.blocks.size();
  simulation.run_for(1min);
  EXPECT_GT(received, 0U);
  EXPECT_EQ(asker.blocks.size(), received);
  EXPECT_TRUE(server.is_at_rest());
}

TEST_F(BitswapServer, HoldsAPeerThatDoesNotReadToItsBudgetAndThenDropsIt) {
  Peer& server = add_server({.send_budget_per_peer = mebibyte, .send_timeout = 1min});
  asker.reads = false;
  asker.want(server, add_leaves(server, 64, 128 << 10));
  simulation.run_for(10s);
  const PeerStats stuck = server.stats(asker);
  EXPECT_THAT(stuck.reserved_bytes, testing::AllOf(testing::Gt(0U), testing::Le(mebibyte)));
  EXPECT_GT(stuck.bitswap.wants, 40U);
  EXPECT_EQ(stuck.condition, Condition::stalled);
  EXPECT_THAT(server.stack.audit(), IsEmpty());

  const Cid root = server.dag().add_tree(100, 1024);
  EXPECT_EQ(finish(simulation, simulation.add<Peer>().fetch(server, root), 1s), "completed");
  simulation.run_for(1min);
  EXPECT_EQ(server.stack.totals().bitswap.wants, 0U);
  EXPECT_TRUE(server.is_at_rest());
}

TEST_F(BitswapServer, BoundsAFloodOfWants) {
  Peer& server = add_server();
  server.disk_delay = 1min;
  for (std::size_t message = 0; message < 3; ++message) {
    std::vector<Want> wants;
    wants.reserve(8000);
    for (std::size_t count = 0; count < 8000; ++count)
      wants.push_back({asker.dag.add_leaf((message * 8000) + count, 8)});
    asker.want(server, wants);
  }
  const auto waiting = [&] { return server.stack.totals().bitswap.wants; };
  server.disk_delay = {};
  std::size_t peak = 0;
  simulation.run_until([&] {
    if (waiting() > 0) server.disk_delay = 10ms;
    peak = std::max(peak, waiting());
    return peak > 0 && waiting() == 0;
  });
  EXPECT_EQ(peak, bitswap::Server::wants_per_connection_max);
  EXPECT_EQ(waiting(), 0U);
}

TEST_F(BitswapServer, LoadsNoEmptyBatchesWhileAPresenceDoesNotFit) {
  const Peer& server = add_server({.send_rate = 4096});
  const auto batches = std::make_shared<std::size_t>();
  server.machine->gate = [batches](const auto&, const auto&) {
    ++*batches;
    return Result<void>();
  };
  std::vector<Want> wants;
  for (std::uint8_t fill = 0; fill < 8; ++fill) {
    // A raw block with a digest of 2,040 bytes.
    Bytes cid = from_hex("015519f80f");
    cid.resize(cid.size() + 2040, fill);
    wants.push_back({.cid = must(Cid::from_bytes(cid)), .send_dont_have = true});
  }
  asker.want(server, wants);
  simulation.run_for(20s);
  EXPECT_EQ(asker.presences.size(), 8U);
  EXPECT_LT(*batches, 20U);
}

TEST_F(BitswapServer, SharesItsRateEquallyWithGraphSync) {
  Peer& server = add_server({.send_rate = 256 << 10});
  const Cid root = server.dag().add_tree(512, 16 << 10);
  Peer& over_bitswap = simulation.add<Peer>();
  Peer& over_graphsync = simulation.add<Peer>();
  over_bitswap.fetch(server, root, {.protocol = Protocol::bitswap});
  over_graphsync.fetch(server, root);
  simulation.run_for(20s);
  for (const Peer* peer : {&over_bitswap, &over_graphsync})
    EXPECT_NEAR(server.stats(*peer).traffic.sent_bytes, 20 * (128 << 10), 200 << 10);
  EXPECT_EQ(server.stats(over_bitswap).cause, "we are answering its Bitswap wants");
  EXPECT_EQ(over_bitswap.stats(server).transfers.at(Condition::moving), 1U);
}

}  // namespace
}  // namespace dagferry::test
