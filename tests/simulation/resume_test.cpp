#include "simulation/common.hpp"
#include "unixfs/path_guide.hpp"

namespace dagferry::test {
namespace {

class Resume : public testing::Test {
 protected:
  // Fetches until the load with this index, and forgets how the peers got there.
  void fetch_prefix(const Cid& root, std::uint64_t loads) {
    hooks->received = [loads](const RequestInfo&, const BlockInfo& block, auto) {
      return Verdict{block.index == loads ? Action::end : Action::none};
    };
    ASSERT_THAT(finish(simulation, client.fetch(server, root, options)), HasSubstr("interrupted"));
    hooks->received = nullptr;
    ASSERT_TRUE(comes_to_rest(simulation, server, client));
    simulation.reset(simulation.cable_of(client));
    simulation.run_for(1s);
    server.events.clear();
    cable = &simulation.connect(client, server);
  }

  void SetUp() override {
    client.on_event = [](const Event&) {};
  }

  Simulation simulation;
  std::shared_ptr<Hooks> hooks = std::make_shared<Hooks>();
  // So that the bytes on the wire are known.
  Peer& server = simulation.add<Peer>(Limits{.compress = false});
  Peer& client = simulation.add<Peer>(Limits{}, hooks);
  FetchOptions options;
  Cable* cable = nullptr;
};

TEST_F(Resume, AtNinetyPercentCostsASmallRequestAndTheLastTenth) {
  const Cid root = server.dag().add_tree(281'250, 64);
  const std::size_t blocks = server.dag().size();
  ASSERT_GE(blocks, 300'000U);
  std::size_t reads_at_first_block = 0;
  server.on_event = [](const Event&) {};
  fetch_prefix(root, blocks * 9 / 10);
  const std::uint64_t whole_bytes = simulation.cable_of(client).bytes_from_listener();
  const std::size_t server_reads = server.dag().reads();
  const std::size_t client_reads = options.disk->dag().reads();
  hooks->received = [&](const RequestInfo&, const BlockInfo&, auto) {
    if (reads_at_first_block == 0)
      reads_at_first_block = options.disk->dag().reads() - client_reads;
    return Verdict{};
  };

  const Fetch& fetch = client.fetch(server, root, options);
  ASSERT_EQ(finish(simulation, fetch), "completed");
  const std::size_t rest = blocks - (blocks * 9 / 10);
  constexpr std::size_t depth = 5;
  EXPECT_LE(server.dag().reads() - server_reads, rest + depth);
  EXPECT_LE(reads_at_first_block, (2 * depth) + 1);
  EXPECT_LT(client.stats(server).traffic.sent_bytes, 4096U);
  EXPECT_EQ(options.disk->dag().size(), blocks);
  // A block costs its bytes, 7 to 9 to frame them, and 44 for its entry.
  const double rest_bytes = static_cast<double>(fetch.ended().progress.bytes + (blocks * 52)) / 10;
  EXPECT_NEAR(cable->bytes_from_listener() - whole_bytes, rest_bytes, rest_bytes * 0.02);
}

TEST_F(Resume, AChainOf100000IsNotReplayedOnEitherSide) {
  const Cid root = server.dag().add_chain(100'000);
  fetch_prefix(root, 90'000);
  const std::size_t server_reads = server.dag().reads();
  const std::size_t client_reads = options.disk->dag().reads();
  EXPECT_LT(options.disk->checkpoint.size(), 100U);

  const Fetch& fetch = client.fetch(server, root, options);
  ASSERT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().progress.blocks, 100'000U);
  EXPECT_EQ(server.dag().reads() - server_reads, 10'000U);
  EXPECT_LT(options.disk->dag().reads() - client_reads, 100U);
  EXPECT_EQ(server.count(Kind::request_queued), 1U);
}

TEST_F(Resume, ADeepChainsPendingLinksAreAskedForManyAtATime) {
  const Cid root = server.dag().add_chain(3000, true);
  const std::vector<Cid> order = walk(server.dag(), root).cids;
  fetch_prefix(root, 2000);
  const std::size_t server_reads = server.dag().reads();

  ASSERT_EQ(finish(simulation, client.fetch(server, root, options)), "completed");
  EXPECT_EQ(options.disk->written, order);
  EXPECT_EQ(server.dag().reads() - server_reads, order.size() - 2000);
  EXPECT_LT(server.count(Kind::request_queued), 50U);
}

TEST_F(Resume, LinksThatWereMissingBeforeTheCursorAreAskedForAgain) {
  const Cid root = server.dag().add_tree(256, 50, 4);
  const std::vector<Cid> order = walk(server.dag(), root).cids;
  Dag whole;
  whole.copy_from(server.dag(), order);
  server.dag().remove(order[3]);
  fetch_prefix(root, 200);
  server.dag().copy_from(whole, order);

  ASSERT_EQ(finish(simulation, client.fetch(server, root, options)), "completed");
  EXPECT_EQ(options.disk->written, order);
  // The rest, and the missing block with its four leaves.
  EXPECT_EQ(server.count(Kind::block_sent), order.size() - 204 + 5);
}

TEST_F(Resume, ACheckpointWhoseBlocksAreGoneIsGivenUp) {
  const Cid root = server.dag().add_tree(256, 50, 4);
  fetch_prefix(root, 200);
  options.disk->blocks = std::make_shared<Dag>();
  ASSERT_EQ(finish(simulation, client.fetch(server, root, options)), "completed");
  EXPECT_EQ(options.disk->dag().size(), server.dag().size());
}

TEST_F(Resume, StartsAtAnOffsetInAFileInAShardedFolder) {
  Dag& dag = server.dag();
  std::vector<unixfs::Entry> entries;
  entries.reserve(3000);
  for (int at = 0; at < 3000; ++at) {
    const std::string name = fmt::format("{:0>100}", at);
    entries.push_back(
        {name, dag.add_file(at == 7 ? "aaaabbbbccccddddeeee" : name, at == 7 ? 4 : 200, 2)});
  }
  const Cid root = dag.add_folder({{"big", dag.add_folder(entries)}}).cid;
  const std::vector<Cid> order = walk(dag, root).cids;
  const auto chunk = std::ranges::find(order, dag.add(to_bytes(as_bytes("dddd"))));
  const std::vector<Cid> expected(chunk, order.end());
  options.start = unixfs::guide_to("big/" + entries[7].name, 13);

  ASSERT_EQ(finish(simulation, client.fetch(server, root, options)), "completed");
  const std::vector<Cid>& written = options.disk->written;
  ASSERT_GT(written.size(), expected.size());
  EXPECT_EQ(std::vector(written.end() - std::ssize(expected), written.end()), expected);
  // On the way: the root, two or three shards, and three nodes of the file.
  EXPECT_THAT(written.size() - expected.size(), testing::AnyOf(6U, 7U));
  EXPECT_EQ(server.count(Kind::block_sent), written.size());
}

TEST_F(Resume, AStartThatIsNotInTheDagIsRefused) {
  options.start = unixfs::guide_to("3/99", 0);
  EXPECT_THAT(finish(simulation, client.fetch(server, server.dag().add_tree(64, 9, 4), options)),
              HasSubstr("(invalid_argument): the walk does not pass the starting point"));
}

TEST_F(Resume, AResponderRefusesACursorThatDoesNotFitWithAReason) {
  Mock& mock = simulation.add<Mock>();
  simulation.connect(mock, server);
  const Cid root = server.dag().add_tree(64, 9, 4);
  const auto start = [](const ipld::Cursor& cursor) {
    return Extensions{{graphsync::extension::start_at, graphsync::encode_start(cursor)}};
  };
  for (const graphsync::WireId& id :
       {mock.request(server, root, start({{1, 4}})),
        mock.request(server, root, start({{0, 0, 0, 0}})),
        mock.request(server, root, start({{1, 1}}), 0, ipld::Query::whole_dag(2)),
        mock.request(server, root, start({.links = {root}}), 0, ipld::Query::one_block())}) {
    simulation.run_for(1s);
    EXPECT_THAT(mock.statuses(id), ElementsAre(Status::acknowledged, Status::failed_unknown));
    EXPECT_THAT(mock.entries(id), IsEmpty());
  }
  for (const graphsync::Response& response : mock.responses) {
    if (response.status == Status::acknowledged) continue;
    EXPECT_EQ(must(graphsync::Reason::find(response.extensions)).code, "bad_start");
  }
}

}  // namespace
}  // namespace dagferry::test
