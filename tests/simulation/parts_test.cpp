// Updates and several sources.
#include "simulation/channels.hpp"
#include "support/random_dag.hpp"
#include "support/rounds.hpp"

namespace dagferry::test {
namespace {

std::shared_ptr<Disk> disk_with(Dag& from, std::span<const Cid> cids) {
  auto disk = std::make_shared<Disk>();
  disk->dag().copy_from(from, cids);
  disk->has_earlier_version = true;
  return disk;
}

// A tree of 4,096 leaves, three levels under its root, in which every `stride`th leaf is new.
Cid add_version(Dag& dag, std::size_t stride, std::size_t first = 0, std::size_t count = 4096) {
  if (count == 1) return dag.add_leaf(stride != 0 && first % stride == 0 ? ~first : first, 1024);
  ipld::List links;
  for (std::size_t at = 0; at < 16; ++at)
    links.emplace_back(add_version(dag, stride, first + at * count / 16, count / 16));
  return dag.add(ipld::Value(std::move(links)));
}

TEST(Parts, AFirstFetchIsOneRequestAlsoIntoARepoWithOtherData) {
  for (const bool has_other_data : {false, true}) {
    Simulation simulation;
    Peer& client = simulation.add<Peer>();
    Peer& server = simulation.add<Peer>();
    const FetchOptions options{.protocol = Protocol::automatic};
    options.disk->has_earlier_version = has_other_data;
    const Fetch& fetch = client.fetch(server, add_version(server.dag(), 0), options);
    EXPECT_EQ(finish(simulation, fetch), "completed");
    EXPECT_EQ(server.all_transfers().size(), 1U);
    EXPECT_LE(server.count(Kind::request_queued), has_other_data ? 22U : 1U);
    EXPECT_LT(server.count(Kind::block_sent), server.dag().size() + 22);
    EXPECT_TRUE(comes_to_rest(simulation, client, server));
  }
}

TEST(Parts, RoundTripsGrowWithTheDepthAndNotWithTheChanges) {
  for (const bool is_push : {false, true}) {
    for (const std::size_t stride : {4096U, 17U}) {
      Simulation simulation({.delay = 1s});
      Peer& client = simulation.add<Peer>();
      Peer& server = simulation.add<Peer>();
      Dag old;
      add_version(old, 0);
      const Cid root = add_version(server.dag(), stride);
      const FetchOptions options{.disk = disk_with(old, old.cids()),
                                 .protocol = Protocol::automatic};
      client.machine->disks[root.to_string()] = options.disk;
      simulation.connect(client, server);

      const Instant start = simulation.now();
      const Fetch& fetch =
          is_push ? server.push(client, root) : client.fetch(server, root, options);
      EXPECT_EQ(finish(simulation, fetch), "completed");
      EXPECT_LT(fetch.ended_at - start, 8 * 4s);
      EXPECT_EQ(options.disk->written, walk(server.dag(), root).cids);
      EXPECT_EQ(server.count(Kind::block_sent), options.disk->dag().size() - old.size());
      EXPECT_TRUE(comes_to_rest(simulation, client, server));
    }
  }
}

TEST(Parts, GapsUnderBlocksThatAreHereCostOneRoundTripMoreAndNotOneEach) {
  Simulation simulation({.delay = 1s});
  Peer& client = simulation.add<Peer>();
  Peer& server = simulation.add<Peer>();
  Dag old;
  add_version(old, 0);
  std::vector<Cid> held = old.cids();
  std::size_t leaves = 0;
  std::erase_if(
      held, [&](const Cid& cid) { return cid.codec() == ipld::codec::raw && ++leaves % 50 == 0; });
  ASSERT_EQ(leaves, 4096U);
  const Cid root = add_version(server.dag(), 4096);
  const FetchOptions options{.disk = disk_with(old, held), .protocol = Protocol::automatic};
  simulation.connect(client, server);

  const Instant start = simulation.now();
  const Fetch& fetch = client.fetch(server, root, options);
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_LT(fetch.ended_at - start, 9 * 4s);
  EXPECT_EQ(options.disk->written, walk(server.dag(), root).cids);
}

class Update : public testing::Test {
 protected:
  Update() {
    add_version(old, 0);
    options.disk = disk_with(old, old.cids());
  }

  Fetch& start() {
    Fetch& fetch = client.fetch(server, root, options);
    simulation.run_until([&] { return latest(server).progress.blocks > 100; });
    return fetch;
  }

  Simulation simulation{{.bytes_per_second = 256 << 10, .socket_buffer_bytes = 16 << 10}};
  Peer& client = simulation.add<Peer>();
  Peer& server = simulation.add<Peer>();
  Dag old;
  Cid root = add_version(server.dag(), 3);
  FetchOptions options{.protocol = Protocol::automatic, .monitor = {}};
};

TEST_F(Update, IsOneTransferOnTheSenderWithItsOwnTotal) {
  const Fetch& fetch = start();
  EXPECT_EQ(latest(server).condition, Condition::moving);
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(settle_down(simulation, server, 10s), "Completed");
  ASSERT_EQ(server.all_transfers().size(), 1U);
  EXPECT_EQ(latest(server).root, root);
  EXPECT_EQ(latest(server).restarts, 0U);
  EXPECT_EQ(latest(server).progress.total_bytes, fetch.ended().sources.at(0).bytes);
  EXPECT_LT(latest(server).progress.bytes, fetch.ended().progress.bytes / 2);
}

TEST_F(Update, TheSenderCanPauseIt) {
  const Fetch& fetch = start();
  must(pause(server, latest(server).id));
  simulation.run_for(5s);
  const std::uint64_t sent = server.stats(client).traffic.sent_bytes;
  simulation.run_for(10min);
  EXPECT_LT(server.stats(client).traffic.sent_bytes, sent + (64 << 10));
  EXPECT_EQ(latest(server).condition, Condition::paused);
  EXPECT_EQ(latest(client).waiting_on, WaitingOn::peer_pause);
  must(resume(server, latest(server).id));
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().restarts, 0U);
}

TEST_F(Update, TheSenderCanCancelIt) {
  const Fetch& fetch = start();
  must(cancel(server, latest(server).id));
  EXPECT_THAT(finish(simulation, fetch), HasSubstr("the peer cancelled the transfer"));
  EXPECT_TRUE(comes_to_rest(simulation, client, server));
  EXPECT_EQ(server.all_transfers().size(), 1U);
}

TEST_F(Update, TheSenderShowsAFrozenPeerAsStalledAndGoesOnWithTheSameTransfer) {
  const Fetch& fetch = start();
  simulation.cable_of(client).silence();
  simulation.run_for(10s);
  EXPECT_EQ(server.stack.totals().conditions[Condition::stalled], 1U);
  EXPECT_THAT(latest(server).cause, HasSubstr("the peer has taken nothing"));
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(settle_down(simulation, server, 10s), "Completed");
  EXPECT_EQ(server.all_transfers().size(), 1U);
}

TEST(Parts, AFetchFromSeveralSourcesIsOneTransferOnEachAlsoAfterAReboot) {
  Simulation simulation({.bytes_per_second = mebibyte});
  Peer* client = &simulation.add<Peer>();
  const std::array sources{&simulation.add<Peer>(), &simulation.add<Peer>()};
  sources[1]->served = sources[0]->served;
  const FetchOptions options{.protocol = Protocol::automatic,
                             .monitor = {},
                             .detached = true,
                             .more_sources = {sources[1]}};
  const Cid root = sources[0]->dag().add_tree(1024, 16 << 10);
  run_to_block(simulation, client->fetch(*sources[0], root, options), 300);
  client = &client->reboot();
  EXPECT_EQ(settle_down(simulation, *client), "Completed");
  for (const Peer* source : sources) {
    EXPECT_EQ(settle_down(simulation, *source, 10s), "Completed");
    EXPECT_EQ(source->all_transfers().size(), 1U);
    EXPECT_NEAR(static_cast<double>(latest(*source).progress.bytes) / mebibyte, 9, 4);
  }
}

// As Boost does, it serves only retrieval deals, and refuses one for a root that it lacks.
TEST(Parts, ADealThatIsRefusedForAHoleMeansThatTheSourceLacksTheBlock) {
  for (const Protocol protocol : {Protocol::automatic, Protocol::filecoin}) {
    namespace filecoin = datatransfer::filecoin;
    Simulation simulation;
    const auto hooks = std::make_shared<Hooks>();
    const auto refusal = std::make_shared<Terms>();
    const auto deals = std::make_shared<Terms>();
    Peer& boost = simulation.add<Peer>(std::make_shared<Machine>(Machine{
        {}, hooks, {{datatransfer::own_voucher_type, refusal}, {filecoin::proposal_type, deals}}}));
    hooks->request = [](const RequestInfo& request) {
      const bool is_plain = datatransfer::messages_in(request.extensions).empty();
      return Admission{is_plain ? Admission::Action::reject : Admission::Action::accept};
    };
    refusal->answer = [](const auto&, auto) { return Validation{}; };
    deals->answer = [&](const TransferInfo& deal, auto) {
      using enum filecoin::DealStatus;
      const bool has_it = boost.dag().has(deal.root);
      return Validation{has_it, filecoin::response_to(deal.vouchers.front(),
                                                      has_it ? accepted : rejected, "no piece")};
    };
    const Cid root = boost.dag().add_tree(64, 100);
    const std::vector<Cid> cids = walk(boost.dag(), root).cids;
    const FetchOptions options{.disk = disk_with(boost.dag(), cids), .protocol = protocol};
    options.disk->walked_to_end = true;
    for (const std::size_t hole : {5U, 30U, 60U}) options.disk->dag().remove(cids[hole]);
    boost.dag().remove(cids[5]);

    const Fetch& fetch = simulation.add<Peer>().fetch(boost, root, options);
    ASSERT_EQ(finish(simulation, fetch), "partial");
    ASSERT_EQ(fetch.ended().missing.count, 1U);
    EXPECT_EQ(fetch.ended().missing.links.at(0).cid, cids[5]);
    EXPECT_THAT(fetch.ended().missing.links.at(0).reason, HasSubstr("no piece"));
    EXPECT_EQ(options.disk->dag().size(), cids.size() - 1);
  }
}

TEST(Parts, AGatewayAndAPeerShareAFetchAndEachFillsTheOthersGaps) {
  Simulation simulation({.bytes_per_second = 4 * mebibyte});
  Peer& client = simulation.add<Peer>();
  Peer& peer = simulation.add<Peer>();
  const Cid root = peer.dag().add_tree(1024, 16 << 10);
  const std::vector<Cid> cids = walk(peer.dag(), root).cids;
  Dag at_gateway;
  at_gateway.copy_from(peer.dag(), cids);
  at_gateway.remove(cids[700]);
  peer.dag().remove(cids[100]);
  SimulatedGateway gateway(at_gateway);
  client.http.gateways["http://gateway.test"] = &gateway;
  const Fetch& fetch = client.fetch(
      peer, root, {.protocol = Protocol::automatic, .gateways = {"http://gateway.test"}});
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.disk->written, cids);
  for (const SourceShare& share : fetch.ended().sources)
    EXPECT_GT(share.blocks, 0U) << share.source;
  EXPECT_TRUE(comes_to_rest(simulation, client, peer));
  EXPECT_EQ(gateway.open(), 0U);
}

TEST(Parts, AGatewayThatSearchesForAWholeStallIntervalBeforeIts504LacksTheBlock) {
  Simulation simulation;
  Peer& client = simulation.add<Peer>();
  Peer& empty = simulation.add<Peer>();
  Dag dag;
  const Cid root = dag.add_tree(64, 1000);
  const Cid lacking = walk(dag, root).cids.at(20);
  dag.remove(lacking);
  SimulatedGateway gateway(dag);
  gateway.fault = [&](const SimulatedGateway::Request& request, SimulatedGateway::Reply& reply) {
    if (request.root != lacking) return;
    reply = SimulatedGateway::Reply::text(504, "timed out");
    reply.delay = 30s + 500ms;
  };
  client.http.gateways["http://gateway.test"] = &gateway;
  const Fetch& fetch =
      client.fetch(empty, root, {.monitor = {}, .gateways = {"http://gateway.test"}});
  ASSERT_EQ(finish(simulation, fetch, 2min), "partial");
  EXPECT_EQ(fetch.ended().missing.links.at(0).cid, lacking);
  EXPECT_EQ(fetch.disk->dag().size(), dag.size());
  EXPECT_EQ(fetch.ended().restarts, 0U);
}

TEST(Parts, SourcesGiveInProportionToTheirSpeed) {
  Simulation simulation;
  Peer& client = simulation.add<Peer>();
  Peer& fast = simulation.add<Peer>(Limits{.send_rate = 6 * mebibyte});
  Peer& slow = simulation.add<Peer>(Limits{.send_rate = 2 * mebibyte});
  slow.served = fast.served;
  const Cid root = fast.dag().add_tree(2048, 64 << 10);
  const Instant start = simulation.now();
  const Fetch& fetch = client.fetch(fast, root, {.more_sources = {&slow}});
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_LT(fetch.ended_at - start, 19s);
  EXPECT_NEAR(static_cast<double>(fetch.ended().sources.at(1).bytes) / mebibyte, 32, 8);
}

TEST(Parts, APauseHoldsAllSourcesAndARebootLosesNothing) {
  Simulation simulation({.bytes_per_second = mebibyte});
  Peer* client = &simulation.add<Peer>();
  Peer& one = simulation.add<Peer>();
  Peer& other = simulation.add<Peer>();
  other.served = one.served;
  const Cid root = one.dag().add_tree(1024, 16 << 10);
  const FetchOptions options{.monitor = {}, .detached = true, .more_sources = {&other}};
  const Fetch& fetch = client->fetch(one, root, options);
  run_to_block(simulation, fetch, 200);
  must(pause(*client, fetch.transfer));
  simulation.run_for(5s);
  const std::size_t held = options.disk->dag().size();
  simulation.run_for(1h);
  client = &client->reboot();
  simulation.run_for(1min);
  EXPECT_EQ(options.disk->dag().size(), held);
  EXPECT_LT(held, one.dag().size());

  must(resume(*client, latest(*client).id));
  EXPECT_EQ(settle_down(simulation, *client), "Completed");
  EXPECT_EQ(latest(*client).restarts, 0U);
  EXPECT_EQ(options.disk->dag().size(), one.dag().size());
  EXPECT_TRUE(comes_to_rest(simulation, *client, one));
}

TEST(Parts, SourcesThatWereLostDuringAPauseAreDialledAgainAtNoCost) {
  Simulation simulation({.bytes_per_second = mebibyte});
  Peer& client = simulation.add<Peer>();
  Peer& one = simulation.add<Peer>();
  Peer& other = simulation.add<Peer>();
  other.served = one.served;
  const Fetch& fetch =
      client.fetch(one, one.dag().add_tree(256, 16 << 10), {.more_sources = {&other}});
  run_to_block(simulation, fetch, 50);
  must(pause(client, fetch.transfer));
  simulation.run_for(5s);
  one.reboot();
  other.reboot();
  must(resume(client, fetch.transfer));
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().restarts, 0U);
}

TEST(Parts, APeerThatSendsWrongBytesLosesItsShare) {
  Simulation simulation({.bytes_per_second = mebibyte});
  Peer& client = simulation.add<Peer>();
  Peer& honest = simulation.add<Peer>();
  Mock& liar = simulation.add<Mock>();
  liar.on_request = [&](const graphsync::Request& request) {
    if (request.type == graphsync::Request::Type::cancel) return;
    graphsync::ResponseWriter writer;
    writer.add_entry(request.root, graphsync::Action::present);
    writer.add_block(request.root, SharedBytes(Bytes{1, 2, 3}));
    liar.send(client, writer.finish(request.id, Status::completed_full, {}));
  };
  const Fetch& fetch =
      client.fetch(liar, add_version(honest.dag(), 0), {.more_sources = {&honest}});
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().sources.at(0).error.value_or(Error()).code, ErrorCode::corrupt);
  EXPECT_EQ(fetch.disk->dag().size(), honest.dag().size());
}

TEST(Parts, SourcesThatNeverAnswerEndByTheDeadline) {
  Simulation simulation;
  Peer& client = simulation.add<Peer>();
  Mock& one = simulation.add<Mock>();
  const Mock& other = simulation.add<Mock>();
  const Fetch& fetch = client.fetch(
      one, Dag().add_tree(4, 20),
      {.monitor = {.accept_timeout = 5min, .idle_timeout = 5min}, .more_sources = {&other}});
  EXPECT_THAT(finish(simulation, fetch, 6min), HasSubstr("(timeout)"));
  EXPECT_TRUE(comes_to_rest(simulation, client, client));
}

// Each block is here, or at one of three sources, whose links break now and then.
TEST(Parts, ScatteredBlocksGiveTheWalkOfTheWhole) {
  for (std::uint64_t seed = 0; seed < rounds(400); ++seed) {
    SCOPED_TRACE(seed);
    RandomDag random(seed);
    const ipld::Query query = seed % 2 == 0 ? ipld::Query::whole_dag() : random.query();
    Simulation simulation({.seed = seed, .delay = 20ms});
    Peer& client = simulation.add<Peer>();
    Peer& whole = simulation.add<Peer>();
    whole.served = random.store();
    const Fetch& plain = client.fetch(whole, random.root(), {.query = query});
    finish(simulation, plain);

    const std::array sources{&simulation.add<Peer>(), &simulation.add<Peer>(),
                             &simulation.add<Peer>()};
    const FetchOptions options{.query = query,
                               .disk = disk_with(random.dag(), {}),
                               .monitor = {},
                               .more_sources = {sources[1], sources[2]}};
    for (const Cid& cid : first_occurrences(walk(random.dag(), random.root()).cids)) {
      const std::size_t place = random.pick(4);
      if (!random.dag().has(cid)) continue;
      (place == 3 ? options.disk->dag() : sources.at(place)->dag())
          .copy_from(random.dag(), {&cid, 1});
    }
    const Fetch& fetch = client.fetch(*sources[0], random.root(), options);
    for (std::size_t breaks = random.pick(3); breaks > 0; --breaks) {
      simulation.run_for(500ms + simulation.up_to(500ms));
      simulation.break_a_cable(random.pick(2) == 0);
    }
    finish(simulation, fetch, 1h);
    ASSERT_EQ(fetch.ended().status, plain.ended().status) << fetch.result();
    ASSERT_EQ(fetch.disk->written, plain.disk->written);
    ASSERT_EQ(fetch.ended().missing.count, plain.ended().missing.count);
    for (const Peer* source : sources)
      ASSERT_TRUE(
          simulation.run_until([&] { return client.is_at_rest() && source->is_at_rest(); }, 1h));
  }
}

}  // namespace
}  // namespace dagferry::test
