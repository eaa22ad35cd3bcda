// Stalls, restarts and deadlines: what must be noticed, and what must not be mistaken for it.
#include "ipld/dag_cbor.hpp"
#include "simulation/channels.hpp"

namespace dagferry::test {
namespace {

using testing::StartsWith;

class Monitor : public Channels {};
INSTANTIATE_TEST_SUITE_P(, Monitor, testing::Bool(), direction_name);

TEST_P(Monitor, AFrozenLinkIsNoticedWithinAnIntervalAndACheckWhateverTheBudget) {
  options.monitor.stall_interval = 10s;
  for (const std::size_t budget : {std::size_t{100}, 16 * mebibyte}) {
    const Limits limits{.send_budget_per_peer = budget};
    initiator = &simulation.add<Peer>(limits);
    responder = &simulation.add<Peer>(limits);
    root = sender().dag().add_tree(8000, 500, 16, budget);
    options.disk = std::make_shared<Disk>();
    const Fetch& transfer = open();
    run_until_received(1000);
    simulation.cable_of(*initiator).silence();
    // A sender first fills the socket and the window.
    const auto written = [&] {
      return is_pull() ? 0 : initiator->stack.totals().traffic.sent_bytes;
    };
    Instant moved_at = simulation.now();
    for (std::uint64_t last = written(); transfer.progress.phase != Phase::stalled;
         simulation.run_for(10ms)) {
      const std::uint64_t before = std::exchange(last, written());
      if (before + 100 < last) moved_at = simulation.now();
      ASSERT_LE(simulation.now() - moved_at, 11s + 100ms);
    }
    EXPECT_GE(simulation.now() - moved_at, 9s);
    EXPECT_THAT(must(latest(*initiator).error).message, StartsWith("stalled"));
    expect_completion();
    EXPECT_EQ(transfer.ended().restarts, 1U);
  }
}

TEST_P(Monitor, ALinkThatFreezesBeforeTheFirstBlockIsNoticedAsSoon) {
  options.monitor.stall_interval = 4s;
  simulation.connect(*initiator, *responder).silence();
  simulation.cable_of(*initiator).acknowledge_anyway();
  const Fetch& transfer = open();
  EXPECT_TRUE(
      simulation.run_until([&] { return transfer.progress.phase == Phase::stalled; }, 4500ms));
  expect_completion();
}

TEST_P(Monitor, AResponderThatSeesTheStallAsksForTheRestart) {
  responder->machine->monitor.stall_interval = 5s;
  Mock& mock = simulation.add<Mock>();
  simulation.connect(mock, *responder);
  mock.reads = false;
  const Message opening{.is_request = true,
                        .type = Message::Type::open,
                        .wire_id = 9,
                        .voucher = datatransfer::own_voucher(),
                        .is_pull = is_pull(),
                        .root = root,
                        .selector = ipld::dag_cbor::encode(ipld::Query::whole_dag().syntax)};
  mock.on_request = [&](const graphsync::Request& request) {
    mock.send(*responder,
              graphsync::ResponseWriter().finish(request.id, Status::partial_response, {}));
  };
  if (is_pull()) {
    mock.request(*responder, root, datatransfer::as_request_extensions(opening));
  } else {
    mock.tell(*responder, opening);
  }
  simulation.run_for(7s);
  ASSERT_FALSE(mock.messages.empty());
  EXPECT_EQ(mock.messages.back().type, Message::Type::restart_existing);
  EXPECT_EQ(mock.messages.back().initiator, mock.id.multihash());
  EXPECT_EQ(latest(*responder).waiting_on, WaitingOn::restart);
  EXPECT_EQ(settle_down(simulation, *responder),
            "Failed (timeout): the initiator did not restart it within 1 h");
  EXPECT_EQ(simulation.cable_count(), 1U) << "a responder never dials";
  EXPECT_EQ(responder->stack.totals().reserved_bytes, 0U);
}

TEST_P(Monitor, AGonePeerShowsAsStalledThenRestartingThenFailed) {
  options.monitor.max_restarts = 3;
  for (const bool silently : {false, true}) {
    responder->reachable = true;
    const Fetch& transfer = open();
    run_until_received(received().size() + 20);
    responder->reachable = false;
    if (silently) {
      simulation.cable_of(*initiator).silence();
    } else {
      simulation.reset(simulation.cable_of(*initiator));
    }
    ASSERT_TRUE(simulation.run_until(
        [&] { return latest(*initiator).waiting_on == WaitingOn::backoff; }, 34s));
    EXPECT_TRUE(latest(*initiator).next_attempt);
    EXPECT_THAT(finish(simulation, transfer),
                testing::StartsWith("failed (unreachable): gave up after 3 restarts with no "
                                    "progress: cannot connect to the peer"));
    const auto stalled = std::ranges::find(transfer.phases, Phase::stalled);
    EXPECT_NE(std::find(stalled, transfer.phases.end(), Phase::restarting), transfer.phases.end());
  }
}

TEST_P(Monitor, ALongPauseAndOurOwnSlowDiskAreNoStalls) {
  root = sender().dag().add_tree(2048, 16 << 10);
  const Fetch& transfer = open();
  for (Peer* peer : {initiator, responder}) {
    run_until_received(received().size() + 20);
    must(pause(*peer, latest(*peer).id));
    expect_standstill(50min);
    must(resume(*peer, latest(*peer).id));
  }
  for (Peer* peer : {initiator, responder}) {
    run_until_received(received().size() + 20);
    // One job of the walk is held up, as by a stream that nobody reads.
    peer->disk_delay = 4min;
    simulation.run_for(3min);
    peer->disk_delay = {};
    simulation.run_for(61s);
  }
  EXPECT_EQ(finish(simulation, transfer), "completed");
  EXPECT_EQ(transfer.ended().restarts, 0U);
  EXPECT_EQ(latest(*responder).restarts, 0U);
}

TEST_P(Monitor, AReceiverThatIsSlowerThanTheSendersPatienceStillFinishes) {
  root = sender().dag().add_tree(3, 100);
  (is_pull() ? initiator : responder)->disk_delay = 2min;
  const Fetch& transfer = open();
  EXPECT_EQ(finish(simulation, transfer, 1h), "completed");
  EXPECT_EQ(transfer.ended().restarts, 0U);
}

TEST_P(Monitor, ThreeKillsOfEachSideChangeNothing) {
  open();
  for (int round = 0; round < 6; ++round) {
    run_until_received(received().size() + 25);
    Peer*& victim = round % 2 == 0 ? initiator : responder;
    victim = &victim->reboot(3s);
  }
  expect_completion();
  const Disk& disk = is_pull() ? *options.disk : responder->pushed(root);
  EXPECT_EQ(first_occurrences(disk.written), walk(sender().dag(), root).cids);
  EXPECT_EQ(initiator->all_transfers().size(), 1U);
  EXPECT_EQ(responder->all_transfers().size(), 1U);
}

TEST_P(Monitor, RestartsCountNothingTwiceAndOnlyProgressResetsTheAttempts) {
  options.monitor.max_restarts = 1;
  const Fetch& transfer = open();
  for (int round = 0; round < 5; ++round) {
    run_until_received(received().size() + 40);
    simulation.reset(simulation.cable_of(*initiator));
    simulation.run_for(100ms);
  }
  expect_completion();
  std::uint64_t total = 0;
  for (const Cid& cid : received().cids()) total += must(must(received().get(cid))).size();
  EXPECT_EQ(transfer.ended().restarts, 5U);
  EXPECT_EQ(transfer.ended().progress.bytes, total);
  EXPECT_EQ(transfer.ended().progress.total_bytes, total);
  EXPECT_EQ(latest(*responder).progress.bytes, total);
  EXPECT_GT(transfer.ended().progress.wire_bytes, total);
}

TEST_P(Monitor, AFlakyLinkEndsEveryTransferByItsDeadline) {
  std::size_t completed = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    root = sender().dag().add_tree(256, 16 << 10, 16, seed + 1);
    const Fetch& transfer = open();
    for (int second = 0; !transfer.done() && second < 7200; ++second) {
      // The first few chances fall within the opening.
      simulation.run_for(second < 5 ? simulation.up_to(8ms) : Duration(1s));
      if (simulation.cable_count() > 0 && simulation.pick(5) == 0)
        simulation.reset(simulation.cable_of(*initiator));
    }
    ASSERT_EQ(transfer.endings, 1);
    completed += transfer.result() == "completed" ? 1 : 0;
  }
  EXPECT_EQ(completed, 10U);
}

TEST_P(Monitor, TheAttemptCountSurvivesReboots) {
  options.monitor.max_restarts = 6;
  responder->reachable = false;
  open();
  for (std::uint32_t attempts = 1; attempts <= 6; ++attempts) {
    simulation.run_for(8100ms);
    initiator = &initiator->reboot();
    EXPECT_EQ(latest(*initiator).attempts, attempts);
  }
  EXPECT_THAT(settle_down(simulation, *initiator, 9s),
              StartsWith("Failed (unreachable): gave up after 6 restarts"));
}

TEST_P(Monitor, AnOverdueTransferGetsOneAttemptAtStartUp) {
  for (const bool peer_is_there : {true, false}) {
    open();
    run_until_received(received().size() + 20);
    simulation.run_for(transfer::JournalWriter::lazy_delay + 100ms);
    responder->reachable = peer_is_there;
    initiator = &initiator->reboot(5h);
    EXPECT_THAT(
        settle_down(simulation, *initiator, 20s),
        StartsWith(peer_is_there ? "Completed" : "Failed (unreachable): it was past its deadline"));
    root = sender().dag().add_tree(256, 16 << 10, 16, 1);
  }
}

TEST_P(Monitor, AForegroundTransferThatWasKilledWaitsForItsUser) {
  options.detached = false;
  const TransferId id = open().transfer;
  run_until_received(100);
  initiator = &initiator->reboot();
  expect_standstill(3h);
  EXPECT_EQ(latest(*initiator).waiting_on, WaitingOn::pause);
  const Fetch& again = open();
  expect_completion();
  EXPECT_EQ(again.transfer, id);
  EXPECT_EQ(again.ended().restarts, 0U);
}

TEST_P(Monitor, ADeadTransferIsCancelledAtOnceAndStaysSo) {
  open();
  run_until_received(20);
  responder->reachable = false;
  initiator = &initiator->reboot();
  simulation.run_for(1s);
  const Instant start = simulation.now();
  must(cancel(*initiator, latest(*initiator).id));
  EXPECT_LT(simulation.now() - start, 100ms);
  initiator = &initiator->reboot();
  EXPECT_EQ(latest(*initiator).status, TransferStatus::cancelled);
  EXPECT_EQ(initiator->transfers.size(), 0U);
}

class SlowLink : public Channels {
 protected:
  SlowLink() : Channels({.bytes_per_second = 20 << 10}, {.running_per_peer = 1}) {
    options.monitor.stall_interval = responder->machine->monitor.stall_interval = 5s;
  }
};
INSTANTIATE_TEST_SUITE_P(, SlowLink, testing::Bool(), direction_name);

TEST_P(SlowLink, LargeBlocksALongQueueAndABurstCauseNoRestart) {
  std::vector<const Fetch*> transfers;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    root = sender().dag().add_tree(3, mebibyte, 16, seed);
    options.disk = std::make_shared<Disk>();
    transfers.push_back(&open());
    // The first has ended, and the link has been idle, when the others come all at once.
    if (seed == 0) simulation.run_for(5min);
  }
  for (const Fetch* transfer : transfers) {
    EXPECT_EQ(finish(simulation, *transfer, 1h), "completed");
    EXPECT_EQ(transfer->ended().restarts, 0U);
  }
  EXPECT_EQ(simulation.cable_count(), 1U);
}

TEST(Deadlines, RebootsDoNotPostponeTheAcceptDeadline) {
  Simulation simulation;
  Peer* daemon = &simulation.add<Peer>();
  Mock& silent = simulation.add<Mock>();
  const Time deadline = daemon->time() + 1h;
  for (std::uint64_t seed = 0; seed < 100; ++seed)
    daemon->push(silent, daemon->dag().add_leaf(seed, 10), {.monitor = {}, .detached = true});
  for (int count = 0; count < 19; ++count) {
    simulation.run_for(3min);
    daemon = &daemon->reboot();
    EXPECT_EQ(daemon->transfers.size(), 100U);
  }
  EXPECT_EQ(simulation.cable_count(), 19U) << "one dial serves them all";
  settle_down(simulation, *daemon);
  for (const TransferInfo& transfer : daemon->all_transfers()) {
    EXPECT_THAT(transfer.error, testing::Optional(is_error(ErrorCode::timeout, "1 h")));
    EXPECT_THAT(must(transfer.finished) - deadline,
                testing::AllOf(testing::Ge(0s), testing::Lt(1s)));
  }
}

TEST(Deadlines, OnlySoManyPeersAreDialledAtOnce) {
  Simulation simulation;
  Peer& daemon = simulation.add<Peer>(Limits{.dials = 3});
  for (std::uint64_t seed = 0; seed < 9; ++seed) {
    Mock& gone = simulation.add<Mock>();
    gone.reachable = false;
    daemon.push(gone, daemon.dag().add_leaf(seed, 10), {.detached = true});
  }
  simulation.run_for(1s);
  for (const std::size_t left : {6U, 3U, 0U}) {
    simulation.run_for(8s);
    EXPECT_EQ(daemon.transfers.size(), left);
  }
}

TEST(Audit, NamesATransferWithoutADeadline) {
  Simulation simulation;
  Peer& peer = simulation.add<Peer>();
  peer.transfers.restore({.info = {.id = "abc", .peer = peer.id.to_string(), .detached = true}},
                         simulation.now());
  EXPECT_THAT(peer.stack.audit(), ElementsAre("transfer abc (Requested) has no deadline"));
}

TEST(Journal, FinishedTransfersAreDroppedByAge) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>(Limits{.journal_age = 3h});
  Peer& client = simulation.add<Peer>();
  finish(simulation,
         client.fetch(server, server.dag().add_leaf(1, 10), {.protocol = Protocol::data_transfer}));
  simulation.run_for(2h);
  EXPECT_EQ(server.all_transfers().size(), 1U);
  simulation.run_for(2h + 1min);
  EXPECT_THAT(server.all_transfers(), IsEmpty());
}

}  // namespace
}  // namespace dagferry::test
