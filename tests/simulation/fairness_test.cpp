#include "node/event_hub.hpp"
#include "simulation/common.hpp"

namespace dagferry::test {
namespace {

constexpr Limits four_mebibytes{.send_budget_per_peer = 4 * mebibyte, .send_budget = 4 * mebibyte};

Mock& add_deaf_mock(Simulation& simulation, Peer& server) {
  Mock& mock = simulation.add<Mock>();
  mock.reads = false;
  simulation.connect(mock, server);
  return mock;
}

TEST(Budget, AFarEndThatStopsReadingFillsItAndAResetReportsEveryBlockOnce) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>();
  Mock& mock = add_deaf_mock(simulation, server);
  const Cid root = server.dag().add_tree(400, 100'000, 1000);
  mock.request(server, root, note("secret"));
  simulation.run_for(5s);
  const std::uint64_t sent = server.stats(mock).traffic.sent_bytes;
  simulation.run_for(1min);

  const PeerStats stats = server.stats(mock);
  EXPECT_EQ(stats.traffic.sent_bytes, sent);
  EXPECT_LE(sent, net::stream_window_bytes_initial);
  EXPECT_EQ(stats.traffic.backlog_bytes, stats.traffic.queued_bytes - sent);
  EXPECT_THAT(stats.reserved_bytes,
              testing::AllOf(testing::Gt(6 * mebibyte), testing::Le(8 * mebibyte)));
  const RequestStats& request = stats.incoming.at(0);
  EXPECT_EQ(request.request.root, root);
  EXPECT_EQ(request.request.extensions, (Extensions{{"test/note", {}}}));
  EXPECT_EQ(request.state, RequestState::running);
  EXPECT_EQ(request.waiting_on, WaitingOn::peer_credit);
  EXPECT_EQ(request.loads, server.count(Kind::block_queued));
  EXPECT_EQ(request.path, std::to_string(request.loads - 1));
  EXPECT_GE(request.age, 1min);
  EXPECT_THAT(server.stack.audit(), IsEmpty());

  simulation.reset(simulation.cable_of(mock));
  simulation.run_for(1s);
  std::map<std::uint64_t, std::vector<Kind>> by_index;
  for (const Event& event : server.events) {
    if (!event.block.cid.empty()) by_index[event.block.index].push_back(event.kind);
    EXPECT_EQ(event.error.has_value(),
              event.kind == Kind::block_failed || event.kind == Kind::response_failed);
  }
  ASSERT_EQ(by_index.size(), request.loads);
  for (const auto& [index, kinds] : by_index) {
    // The root and two leaves fit in the first window.
    EXPECT_THAT(
        kinds, ElementsAre(Kind::block_queued, index <= 3 ? Kind::block_sent : Kind::block_failed));
  }
  EXPECT_EQ(server.events.back().kind, Kind::response_failed);
  EXPECT_TRUE(server.is_at_rest());
}

TEST(Budget, SmallerThanABlockStillLetsOneThroughAtATime) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>(Limits{.send_budget_per_peer = 1, .send_budget = 1});
  const Fetch& fetch =
      simulation.add<Peer>().fetch(server, server.dag().add_tree(10, 2 * mebibyte));
  std::size_t most = 0;
  simulation.run_until([&] {
    most = std::max<std::size_t>(most, server.stack.totals().reserved_bytes);
    return fetch.done();
  });
  EXPECT_EQ(fetch.result(), "completed");
  EXPECT_LT(most, (2 * mebibyte) + 1000);
}

TEST(Budget, FiveHundredClientsThatDieLeaveNothingBehind) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>(Limits{.send_budget_per_peer = 128 << 10});
  const Cid root = server.dag().add_tree(100, 20'000);
  for (int count = 0; count < 500; ++count) {
    Peer& client = simulation.add<Peer>();
    const Fetch& fetch = client.fetch(server, root);
    run_to_block(simulation, fetch, 3);
    if (count % 2 == 0) {
      simulation.reset(simulation.cable_of(client));
    } else {
      simulation.cable_of(client).silence();
    }
  }
  simulation.run_for(31s);
  EXPECT_TRUE(server.is_at_rest());
  EXPECT_EQ(server.stack.totals().peers, 0U);
  EXPECT_EQ(server.count(Kind::response_failed), 500U);
  EXPECT_EQ(finish(simulation, simulation.add<Peer>().fetch(server, root), 1s), "completed");
}

TEST(Fairness, APeerThatHoldsTheWholeBudgetStarvesNoOne) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>(four_mebibytes);
  const Cid root = server.dag().add_tree(40, 500'000);
  Mock& mock = add_deaf_mock(simulation, server);
  mock.request(server, root);
  simulation.run_for(1s);
  ASSERT_GT(server.stack.totals().reserved_bytes, 3 * mebibyte);

  EXPECT_EQ(finish(simulation, simulation.add<Peer>().fetch(server, root), 5s), "completed");
  simulation.reset(simulation.cable_of(mock));
  simulation.run_for(1s);
  EXPECT_EQ(server.stack.totals().reserved_bytes, 0U);
}

TEST(Fairness, APeerThatTakesEverySlotStarvesNoOne) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>(
      Limits{.running_per_peer = 4, .running = 4, .waiting_per_peer = 6, .waiting = 6});
  const Cid root = server.dag().add_tree(40, 500'000);
  Mock& mock = add_deaf_mock(simulation, server);
  std::vector<graphsync::WireId> ids(12);
  for (graphsync::WireId& id : ids) id = mock.request(server, root);
  simulation.run_for(1s);

  const std::vector<RequestStats> held = server.stats(mock).incoming;
  EXPECT_EQ(held.size(), 10U);
  EXPECT_EQ(std::ranges::count(held, WaitingOn::slot, &RequestStats::waiting_on), 6);
  EXPECT_THAT(mock.statuses(ids[9]), ElementsAre(Status::acknowledged));
  EXPECT_THAT(mock.statuses(ids[10]), ElementsAre(Status::failed_busy));
  EXPECT_EQ(finish(simulation, simulation.add<Peer>().fetch(server, root), 5s), "completed");
}

TEST(Fairness, AHigherPriorityGoesFirstWithinAPeer) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>(Limits{.send_budget_per_peer = 256 << 10});
  Peer& client = simulation.add<Peer>();
  const Cid root = server.dag().add_tree(400, 20'000);
  const Fetch& low = client.fetch(server, root);
  run_to_block(simulation, low, 20);
  EXPECT_EQ(finish(simulation, client.fetch(server, root, {.priority = 1})), "completed");
  EXPECT_LT(low.progress.blocks, 150U);
  EXPECT_EQ(finish(simulation, low), "completed");
}

TEST(Fairness, APeerGainsNothingByManyRequestsOrHighPriorities) {
  // The disk is what limits them.
  Simulation simulation({.delay = 100us, .job_time = 50ms});
  Peer& server = simulation.add<Peer>(four_mebibytes);
  Mock& greedy = simulation.add<Mock>();
  Mock& modest = simulation.add<Mock>();
  simulation.connect(greedy, server);
  simulation.connect(modest, server);
  const Cid root = server.dag().add_tree(400, 100'000);
  for (int count = 0; count < 20; ++count) greedy.request(server, root, {}, 1000);
  modest.request(server, root);
  const auto sent_to = [&](const Mock& mock) { return server.stats(mock).traffic.sent_bytes; };
  ASSERT_TRUE(simulation.run_until([&] { return sent_to(modest) > 30 * mebibyte; }));
  EXPECT_LT(sent_to(greedy), sent_to(modest) * 3 / 2);
}

// Makes each block when it is asked for, and keeps none that it is given.
class Gigabytes final : public BlockStore {
 public:
  explicit Gigabytes(std::size_t count) {
    ipld::List links;
    for (std::size_t at = 0; at < count; ++at) {
      const Cid cid = Dag().add(block_of(at));
      seeds_[cid] = at;
      links.emplace_back(cid);
    }
    root = top_.add(ipld::Value(links));
  }

  Result<std::optional<Bytes>> get(const Cid& cid) override {
    if (!seeds_.contains(cid)) return top_.get(cid);
    return block_of(seeds_.at(cid));
  }
  Result<void> put(const Cid& /*cid*/, ByteView /*data*/) override { return {}; }

  Cid root;

 private:
  static Bytes block_of(std::size_t seed) {
    Bytes block;
    append_big_endian(block, seed, 8);
    block.resize(mebibyte, 0x5A);
    return block;
  }

  Dag top_;
  std::unordered_map<Cid, std::size_t> seeds_;
};

TEST(Budget, FourGibibytesToASlowReaderWithAnUnreadSubscriptionStayBounded) {
  Simulation simulation({.read_bytes_max = mebibyte});
  Peer& server = simulation.add<Peer>(Limits{.compress = false});
  Peer& client = simulation.add<Peer>();
  client.disk_delay = 20ms;
  const auto source = std::make_shared<Gigabytes>(4096);
  server.served = source;
  detail::EventHub hub;
  Subscription unread = hub.subscribe({.capacity = 100});
  server.on_event = client.on_event = [&hub](const Event& event) { hub.publish(event); };
  const Fetch& fetch = client.fetch(
      server, source->root, {.disk = std::make_shared<Disk>(std::make_shared<Gigabytes>(0))});

  std::uint64_t most_reserved = 0;
  std::uint64_t most_unconsumed = 0;
  simulation.run_until([&] {
    most_reserved = std::max(most_reserved, server.stack.totals().reserved_bytes);
    const std::uint64_t received = client.stack.totals().traffic.received_bytes;
    most_unconsumed =
        std::max(most_unconsumed, received - std::min(received, fetch.progress.bytes));
    return fetch.done() && server.is_at_rest();
  });
  EXPECT_EQ(fetch.result(), "completed");
  EXPECT_THAT(most_reserved, testing::AllOf(testing::Gt(6 * mebibyte), testing::Le(8 * mebibyte)));
  EXPECT_LE(most_unconsumed,
            graphsync::Inbox::held_bytes_max + net::stream_window_bytes_max + (2 * mebibyte));

  std::map<Kind, std::uint64_t> counts;
  std::size_t queued = 0;
  for (; const auto event = must(unread.next(0ms)); ++queued) counts[event->kind] += event->count;
  EXPECT_LE(queued, 106U);
  EXPECT_EQ(counts[Kind::block_sent], 4097U);
  EXPECT_EQ(counts[Kind::block_received], 4097U);
  EXPECT_EQ(counts[Kind::response_completed] + counts[Kind::request_finished], 2U);
}

}  // namespace
}  // namespace dagferry::test
