#include "simulation/common.hpp"
#include "support/random_dag.hpp"
#include "support/rounds.hpp"
#include "unixfs/views.hpp"

namespace dagferry::test {
namespace {

// What a requester must end with: all that the selector reaches, going on past gaps.
std::pair<std::vector<Cid>, std::size_t> reachable(Dag& dag, const Cid& root,
                                                   const ipld::Query& query) {
  ipld::SeenCache seen(SIZE_MAX);
  ipld::Walker walker(root, query.selector, unixfs::views(), {&seen, true});
  std::vector<Cid> cids = first_occurrences(walk(dag, walker).cids);
  const std::size_t missing =
      std::erase_if(cids, [&](const Cid& cid) { return !dag.get(cid).value(); });
  return {cids, missing};
}

TEST(Transfer, ALongLinkIsKeptFull) {
  constexpr std::size_t rate = 24 * mebibyte;
  // A round trip takes up to 200 ms.
  Simulation simulation(
      {.delay = 50ms, .bytes_per_second = rate, .socket_buffer_bytes = 16 * mebibyte});
  Peer& server = simulation.add<Peer>();
  const Cid root = server.dag().add_tree(256, mebibyte);
  const Instant start = simulation.now();
  const Fetch& fetch = simulation.add<Peer>().fetch(server, root);
  ASSERT_EQ(finish(simulation, fetch), "completed");
  const std::chrono::duration<double> taken = fetch.ended_at - start;
  EXPECT_GE(fetch.progress.bytes / taken.count(), 0.88 * rate);
}

TEST(Transfer, ALargeBlockWaitsOnlyAMomentForOthersToBeHashedWith) {
  for (const std::size_t rate : {mebibyte, 1024 * mebibyte}) {
    Simulation simulation({.delay = 0ms, .bytes_per_second = rate});
    Peer& server = simulation.add<Peer>(Limits{.compress = false});
    Peer& client = simulation.add<Peer>();
    const Fetch& fetch = client.fetch(server, server.dag().add_tree(3, mebibyte));
    simulation.run_until(
        [&] { return client.stack.totals().traffic.received_bytes > mebibyte + 4096; });
    const Instant arrived = simulation.now();
    simulation.run_until([&] { return fetch.progress.bytes > mebibyte; });
    EXPECT_LT(simulation.now() - arrived, 200ms);
    EXPECT_EQ(finish(simulation, fetch), "completed");
  }
}

TEST(Transfer, DeliversExactlyWhatTheSelectorReachesInAnyWeather) {
  for (std::uint64_t seed = 0; seed < rounds(150); ++seed) {
    SCOPED_TRACE(seed);
    RandomDag random(seed);
    Simulation simulation(
        {seed, 1ms * random.pick(80), 1 + random.pick(300), 1ms * random.pick(20)});
    Peer& server = simulation.add<Peer>(Limits{.send_budget_per_peer = 1 + random.pick(4000)});
    Peer& client = simulation.add<Peer>();
    server.served = random.store();
    for (int round = 0; round < 4; ++round) {
      const ipld::Query query = random.query();
      const Fetch& fetch = client.fetch(server, random.root(), {query});
      const auto [expected, missing] = reachable(random.dag(), random.root(), query);

      ASSERT_EQ(finish(simulation, fetch), missing == 0 ? "completed" : "partial");
      ASSERT_EQ(fetch.disk->written, expected);
      ASSERT_EQ(fetch.ended().missing.count, missing);
      for (const Cid& cid : fetch.disk->dag().cids()) ASSERT_THAT(expected, testing::Contains(cid));
    }
    ASSERT_TRUE(comes_to_rest(simulation, server, client));
  }
}

TEST(Transfer, SurvivesResetsSilenceAndPausesAtRandomMoments) {
  std::size_t runs = 0;
  for (std::uint64_t seed = 0; seed < rounds(150); ++seed) {
    SCOPED_TRACE(seed);
    RandomDag random(seed);
    Simulation simulation({seed, 2ms, 1 + random.pick(2000), 2ms});
    Peer& server = simulation.add<Peer>(Limits{.send_budget_per_peer = 600});
    Peer& client = simulation.add<Peer>();
    server.served = random.store();
    const FetchOptions options{seed % 2 == 0 ? ipld::Query::whole_dag() : random.query()};
    const auto [expected, missing] = reachable(random.dag(), random.root(), options.query);
    Duration lifetime = 30ms;
    for (bool ended = false; !ended; ++runs, lifetime += 5ms) {
      simulation.connect(client, server);
      const Fetch& fetch = client.fetch(server, random.root(), options);
      for (std::size_t change = random.pick(6); change > 0; --change) {
        simulation.run_for(simulation.up_to(10ms));
        client.steer(fetch.id, {change % 2 == 0 ? Action::pause : Action::resume});
        ASSERT_THAT(server.stack.audit(), IsEmpty());
        ASSERT_THAT(client.stack.audit(), IsEmpty());
      }
      simulation.run_for(simulation.up_to(lifetime));
      if (random.pick(2) == 0) {
        simulation.cable_of(client).silence();
      } else {
        simulation.reset(simulation.cable_of(client));
      }
      const std::string result = finish(simulation, fetch, 1min);
      ended = !fetch.ended().error;
      ASSERT_THAT(result,
                  HasSubstr(!ended ? "(disconnected)" : (missing == 0 ? "completed" : "partial")));
      ASSERT_TRUE(comes_to_rest(simulation, server, client));
    }
    ASSERT_EQ(first_occurrences(options.disk->written), expected);
    ASSERT_EQ(server.count(Kind::block_queued),
              server.count(Kind::block_sent) + server.count(Kind::block_failed));
  }
  EXPECT_GT(runs, rounds(300)) << "the faults should have cut many transfers short";
}

TEST(Transfer, OneSeedGivesOneRun) {
  const auto run = [](std::uint64_t seed) {
    Simulation simulation({seed, 5ms, 100});
    Peer& server = simulation.add<Peer>();
    const Fetch& fetch = simulation.add<Peer>().fetch(server, server.dag().add_tree(500, 3000));
    finish(simulation, fetch);
    return fetch.ended_at;
  };
  EXPECT_EQ(run(7), run(7));
  EXPECT_NE(run(7), run(8));
}

TEST(Transfer, SendsNothingWhenEverythingIsHere) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>();
  const Cid root = server.dag().add_tree(50, 100);
  const Fetch& fetch =
      simulation.add<Peer>().fetch(server, root, {.disk = std::make_shared<Disk>(server.served)});
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_THAT(server.events, IsEmpty());
}

TEST(Transfer, WalksARepeatedSubtreeOnceAndCountsItEverywhere) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>();
  Cid root = server.dag().add_leaf(1, 100);
  for (int level = 0; level < 40; ++level) {
    root = server.dag().add(ipld::Value(ipld::List{ipld::Value(root), ipld::Value(root)}));
  }
  const Fetch& fetch = simulation.add<Peer>().fetch(server, root);
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(server.dag().reads(), 41U);
  EXPECT_EQ(fetch.ended().progress.blocks, 41U);
  // A list of two links takes 83 bytes.
  EXPECT_EQ(fetch.ended().progress.bytes, (100 * (1ULL << 40U)) + (83 * ((1ULL << 40U) - 1)));
}

TEST(Transfer, AsksForBlocksUnderALinkThatOnlyWeHold) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>();
  const Cid root = server.dag().add_tree(64, 50, 4);
  const std::vector<Cid> order = walk(server.dag(), root).cids;
  const FetchOptions options;
  options.disk->dag().copy_from(server.dag(), std::span(order).first(3));
  server.dag().remove(order[1]);
  EXPECT_EQ(finish(simulation, simulation.add<Peer>().fetch(server, root, options)), "completed");
  EXPECT_EQ(options.disk->written, order);
}

TEST(Transfer, ManyPullsOnOneConnectionEachGetTheirOwnAnswers) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>();
  Peer& client = simulation.add<Peer>();
  std::vector<const Fetch*> fetches;
  // They overlap: all trees start with the same leaves.
  for (std::size_t leaves = 1; leaves <= 20; ++leaves) {
    fetches.push_back(&client.fetch(server, server.dag().add_tree(leaves, 500)));
  }
  for (std::size_t at = 0; at < fetches.size(); ++at) {
    EXPECT_EQ(finish(simulation, *fetches[at]), "completed");
    EXPECT_EQ(fetches[at]->disk->dag().size(), at + 1 + (at < 16 ? 1 : 3));
  }
  ASSERT_TRUE(comes_to_rest(simulation, server, client));
  EXPECT_EQ(simulation.cable_of(client).dialer_end(), 1U);
  std::map<RequestId, std::vector<Kind>> lives;
  for (const Event& event : server.events) {
    if (event.block.cid.empty()) lives[event.request].push_back(event.kind);
  }
  EXPECT_EQ(lives.size(), 20U);
  for (const auto& [id, life] : lives) {
    EXPECT_THAT(life,
                ElementsAre(Kind::request_queued, Kind::request_started, Kind::response_completed));
  }
}

TEST(Transfer, CancelsAtRandomMomentsEachEndExactlyOnce) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>();
  Peer& client = simulation.add<Peer>();
  const Cid root = server.dag().add_tree(40, 3000);
  std::vector<const Fetch*> fetches;
  for (int count = 0; count < 1000; ++count) {
    const Fetch& fetch = *fetches.emplace_back(&client.fetch(server, root));
    simulation.schedule(count % 10 == 0 ? 0ms : simulation.up_to(20ms), client,
                        [&] { client.steer(fetch.id, {Action::end}); });
    simulation.run_for(simulation.up_to(4ms));
  }
  ASSERT_TRUE(comes_to_rest(simulation, server, client));
  for (const Fetch* fetch : fetches) EXPECT_EQ(fetch->endings, 1);
  EXPECT_EQ(client.count(Kind::request_finished), 1000U);
  EXPECT_GT(server.count(Kind::cancelled_by_peer), 0U);
  EXPECT_LT(server.count(Kind::request_queued), 1000U) << "some should end before they start";
  EXPECT_EQ(server.count(Kind::request_queued),
            server.count(Kind::cancelled_by_peer) + server.count(Kind::response_completed));
  EXPECT_EQ(finish(simulation, client.fetch(server, root)), "completed");
}

TEST(Transfer, ASilentLinkIsGivenUpByTheKeepAliveAndAQuietOneIsNot) {
  Simulation simulation;
  const auto hooks = std::make_shared<Hooks>();
  hooks->request = [](const auto&) { return Admission{Admission::Action::accept_paused}; };
  Peer& server = simulation.add<Peer>(Limits{}, hooks);
  Peer& client = simulation.add<Peer>();
  const Fetch& fetch = client.fetch(server, server.dag().add_tree(5, 10));
  EXPECT_EQ(finish(simulation, fetch, 30min), "not ended");
  EXPECT_EQ(fetch.progress.phase, Phase::paused);

  simulation.cable_of(client).silence();
  EXPECT_THAT(finish(simulation, fetch, 31s), HasSubstr("did not answer a ping"));
  EXPECT_TRUE(comes_to_rest(simulation, server, client));
}

}  // namespace
}  // namespace dagferry::test
