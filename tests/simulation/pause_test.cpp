#include "simulation/common.hpp"

namespace dagferry::test {
namespace {

class Pause : public testing::Test {
 protected:
  void pause_and_wait(const Fetch& fetch) {
    const auto paused = client.pause(fetch.id);
    ASSERT_TRUE(simulation.run_until([&] { return paused->has_value(); }));
    must(must(*paused));
  }

  void expect_each_block_sent_once() const {
    EXPECT_EQ(server.count(Kind::block_sent), server.dag().size());
  }

  Simulation simulation{{.delay = 20ms}};
  std::shared_ptr<Hooks> hooks = std::make_shared<Hooks>();
  Peer& server =
      simulation.add<Peer>(Limits{.send_budget_per_peer = 64 << 10, .paused_per_peer = 32});
  Peer& client = simulation.add<Peer>(Limits{}, hooks);
  Cid root = server.dag().add_tree(2000, 4000);
};

TEST_F(Pause, CompletesOnThePeersAnswerAndKeepsTheBlocksInFlight) {
  const Fetch& fetch = client.fetch(server, root);
  run_to_block(simulation, fetch, 100);
  const std::size_t before = fetch.disk->dag().size();
  pause_and_wait(fetch);

  const std::size_t kept = fetch.disk->dag().size();
  EXPECT_GT(kept, before);
  EXPECT_EQ(kept, server.count(Kind::block_sent));
  EXPECT_FALSE(fetch.disk->checkpoint.empty());
  simulation.run_for(30min);
  EXPECT_EQ(fetch.disk->dag().size(), kept);
  EXPECT_EQ(server.stats(client).incoming.at(0).state, RequestState::paused);
  EXPECT_EQ(client.stats(server).outgoing.at(0).waiting_on, WaitingOn::pause);
  EXPECT_EQ(server.stack.totals().reserved_bytes, 0U);

  client.steer(fetch.id, {Action::resume});
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(server.count(Kind::request_queued), 1U);
  expect_each_block_sent_once();
}

TEST_F(Pause, ThatThePeerDroppedResumesByItsPath) {
  const Fetch& fetch = client.fetch(server, root);
  run_to_block(simulation, fetch, 100);
  pause_and_wait(fetch);
  simulation.run_for(61min);
  EXPECT_TRUE(server.is_at_rest());
  simulation.run_for(24h);

  client.steer(fetch.id, {Action::resume});
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(server.count(Kind::request_queued), 2U);
  expect_each_block_sent_once();
}

TEST_F(Pause, OutlivesTheConnection) {
  const Fetch& fetch = client.fetch(server, root);
  run_to_block(simulation, fetch, 100);
  pause_and_wait(fetch);
  simulation.reset(simulation.cable_of(client));
  simulation.run_for(1s);
  EXPECT_TRUE(server.is_at_rest());

  client.steer(fetch.id, {Action::resume});
  EXPECT_EQ(finish(simulation, fetch), "completed");
  expect_each_block_sent_once();
}

TEST_F(Pause, BeforeTheRequestIsSentSendsNothing) {
  const Fetch& fetch = client.fetch(server, root);
  pause_and_wait(fetch);
  simulation.run_for(1min);
  EXPECT_THAT(server.events, IsEmpty());
  client.steer(fetch.id, {Action::resume});
  EXPECT_EQ(finish(simulation, fetch), "completed");
}

TEST_F(Pause, FromABlockCallbackHoldsUntilResumed) {
  hooks->received = [](const RequestInfo&, const BlockInfo& block, auto) {
    return Verdict{block.index == 10 ? Action::pause : Action::none};
  };
  const Fetch& fetch = client.fetch(server, root);
  EXPECT_EQ(finish(simulation, fetch), "not ended");
  EXPECT_EQ(fetch.progress.phase, Phase::paused);
  EXPECT_LT(fetch.progress.blocks, 1000U);
  client.steer(fetch.id, {Action::resume});
  EXPECT_EQ(finish(simulation, fetch), "completed");
  expect_each_block_sent_once();
}

// The resume is given while the job that will report the pause is still running.
TEST(Pausing, AndAtOnceResumingNeverLeavesARequestPaused) {
  for (std::uint64_t seed = 0; seed < 5; ++seed) {
    Simulation simulation({.seed = seed, .job_time = 4ms});
    const auto hooks = std::make_shared<Hooks>();
    Peer& server = simulation.add<Peer>(Limits{.send_budget_per_peer = 32 << 10}, hooks);
    Peer& client = simulation.add<Peer>(Limits{}, hooks);
    const auto blink = [&](Peer& peer, RequestId id) {
      if (simulation.pick(4) != 0) return Verdict{};
      peer.steer(id, {Action::resume});
      return Verdict{Action::pause};
    };
    hooks->queued = [&](const RequestInfo& info, const auto&) { return blink(server, info.id); };
    hooks->received = [&](const RequestInfo& info, const auto&, auto) {
      return blink(client, info.id);
    };
    std::vector<const Fetch*> fetches(32);
    for (std::size_t at = 0; at < fetches.size(); ++at) {
      fetches[at] = &client.fetch(server, server.dag().add_tree(60, 1000, 8, at));
    }
    while (!std::ranges::all_of(fetches, &Fetch::done) && simulation.now() < Instant() + 70min) {
      const Fetch& chosen = *fetches[simulation.pick(fetches.size())];
      client.pause(chosen.id);
      simulation.run_for(simulation.up_to(5ms));
      client.steer(chosen.id, {Action::resume});
    }
    for (const Fetch* fetch : fetches) ASSERT_EQ(fetch->result(), "completed") << "seed " << seed;
    ASSERT_TRUE(comes_to_rest(simulation, server, client));
  }
}

TEST_F(Pause, OfTenThousandRequestsHoldsFewAndDelaysNoOne) {
  const auto time_a_fetch = [&] {
    Peer& other = simulation.add<Peer>();
    const Instant start = simulation.now();
    const Fetch& fetch = other.fetch(server, root);
    EXPECT_EQ(finish(simulation, fetch), "completed");
    return fetch.ended_at - start;
  };
  const Duration alone = time_a_fetch();
  server.on_event = [](const Event&) {};
  Mock& mock = simulation.add<Mock>();
  simulation.connect(mock, server);
  std::size_t most_held = 0;
  for (int count = 0; count < 10'000; ++count) {
    const graphsync::WireId id = mock.request(server, root);
    mock.update(server, id, {{graphsync::extension::pause, graphsync::encode_value(true)}});
    simulation.run_for(1ms);
    most_held = std::max(most_held, server.stack.totals().incoming);
    mock.responses.clear();
  }
  simulation.run_for(10s);

  EXPECT_LE(most_held, Limits().waiting_per_peer + Limits().running_per_peer);
  EXPECT_EQ(server.stats(mock).incoming.size(), 32U);
  EXPECT_EQ(server.stack.totals().reserved_bytes, 0U);
  EXPECT_LT(time_a_fetch(), alone * 11 / 10);
  EXPECT_THAT(server.stack.audit(), IsEmpty());
}

}  // namespace
}  // namespace dagferry::test
