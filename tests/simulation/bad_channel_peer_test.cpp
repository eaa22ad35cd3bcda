// Data-transfer with a peer that is odd, slow to answer, or out to cheat.
#include "ipld/dag_cbor.hpp"
#include "simulation/channels.hpp"

namespace dagferry::test {
namespace {

using datatransfer::as_answer_extensions;
using datatransfer::as_request_extensions;
using testing::StartsWith;
using Type = Message::Type;

class OddPeer : public testing::Test {
 protected:
  Message opening(bool is_pull, Type type = Type::open) {
    return {.is_request = true,
            .type = type,
            .wire_id = 7,
            .voucher = amount(1),
            .is_pull = is_pull,
            .root = root,
            .selector = ipld::dag_cbor::encode(ipld::Query::whole_dag().syntax)};
  }
  Message answer(Type type) {
    return {.type = type, .wire_id = latest(peer).wire_id, .accepted = true};
  }

  // Answers the mock's latest request with the first blocks of the walk.
  void respond(Status status, const Extensions& extensions, std::size_t blocks = 0) {
    graphsync::ResponseWriter writer;
    for (const Cid& cid : std::span(order).first(blocks)) {
      writer.add_entry(cid, graphsync::Action::present);
      writer.add_block(cid, SharedBytes(must(must(peer.dag().get(cid)))));
    }
    mock.send(peer, writer.finish(mock.requests.back().id, status, extensions));
    simulation.run_for(1s);
  }

  Fetch& pull() {
    Fetch& fetch = peer.fetch(mock, root, options);
    simulation.run_for(1s);
    return fetch;
  }

  Simulation simulation;
  Peer& peer = simulation.add<Peer>(std::make_shared<Machine>(
      Machine{.limits = {.running_per_peer = 2, .waiting_per_peer = 2},
              .validators = {{test_voucher_type, std::make_shared<Terms>()}}}));
  Mock& mock = simulation.add<Mock>();
  Cid root = peer.dag().add_tree(8, 20, 4);
  std::vector<Cid> order = walk(peer.dag(), root).cids;
  FetchOptions options{.protocol = Protocol::data_transfer, .monitor = {}};
};

TEST_F(OddPeer, OnlyTheValidatedRootAndSelectorAreServed) {
  simulation.connect(mock, peer);
  const Cid other = peer.dag().add_leaf(5, 20);
  Message one_block = opening(true);
  one_block.selector = ipld::dag_cbor::encode(ipld::Query::one_block().syntax);
  Extensions with_links = as_request_extensions(opening(true));
  with_links[graphsync::extension::start_at] = graphsync::encode_start({.links = {root, other}});
  for (const auto& [asked, extensions] : {std::pair(other, as_request_extensions(opening(true))),
                                          {root, as_request_extensions(one_block)},
                                          {root, with_links}}) {
    const auto id = mock.request(peer, asked, extensions);
    simulation.run_for(1s);
    EXPECT_GE(mock.statuses(id).back(), Status::rejected);
    EXPECT_THAT(mock.entries(id), IsEmpty());
  }
}

TEST_F(OddPeer, APushIsOpenOnlyToItsPeerAndOnlyForItsRoot) {
  const Cid other = peer.dag().add_leaf(5, 20);
  peer.push(mock, root, options);
  Mock& stranger = simulation.add<Mock>();
  simulation.connect(stranger, peer);
  simulation.run_for(1s);
  const Extensions acceptance = as_request_extensions(answer(Type::open));
  const auto for_other = mock.request(peer, other, acceptance);
  const auto by_stranger = stranger.request(peer, root, acceptance);
  const auto proper = mock.request(peer, root, acceptance);
  simulation.run_for(1s);
  EXPECT_THAT(mock.entries(for_other), IsEmpty());
  EXPECT_THAT(stranger.entries(by_stranger), IsEmpty());
  EXPECT_EQ(mock.entries(proper).size(), order.size());
}

TEST_F(OddPeer, CompleteMayOvertakeTheAcceptanceAndTheBlocks) {
  const Fetch& fetch = pull();
  mock.tell(peer, answer(Type::complete));
  simulation.run_for(1s);
  EXPECT_EQ(latest(peer).status, TransferStatus::responder_completed);
  respond(Status::completed_full, as_answer_extensions(answer(Type::open)), order.size());
  EXPECT_EQ(fetch.result(), "completed");
}

TEST_F(OddPeer, AClaimOfCompletionAfterHalfTheBlocksIsNotBelieved) {
  const Fetch& fetch = pull();
  mock.tell(peer, answer(Type::complete));
  respond(Status::completed_full, as_answer_extensions(answer(Type::open)), order.size() / 2);
  EXPECT_THAT(fetch.result(), StartsWith("failed (protocol)"));
  EXPECT_EQ(latest(peer).status, TransferStatus::failed);
}

TEST_F(OddPeer, AVerifiedPullCompletesWithoutComplete) {
  const Fetch& fetch = pull();
  respond(Status::completed_full, as_answer_extensions(answer(Type::open)), order.size());
  EXPECT_EQ(latest(peer).status, TransferStatus::transfer_finished);
  EXPECT_EQ(finish(simulation, fetch, 30s), "completed");
}

TEST_F(OddPeer, APushAsksAgainForItsCompleteUntilTheDeadline) {
  mock.on_message = [&](const Message& message) {
    if (message.opens()) mock.request(peer, root, as_request_extensions(answer(message.type)));
  };
  const Instant start = simulation.now();
  const Fetch& push = peer.push(mock, root, options);
  EXPECT_EQ(finish(simulation, push, 1h),
            "failed (timeout): the peer did not confirm the end within 10 min");
  EXPECT_LT(push.ended_at - start, 10min + 1s);
  EXPECT_GT(std::ranges::count(mock.messages, Type::restart, &Message::type), 5);
}

TEST_F(OddPeer, OneThatAcceptsAndNeverSendsIsGivenUpAfterSoManyTries) {
  mock.on_request = [&](const graphsync::Request& request) {
    for (const Message& asked : datatransfer::messages_in(request.extensions)) {
      mock.send(peer, graphsync::ResponseWriter().finish(request.id, Status::partial_response,
                                                         as_answer_extensions(answer(asked.type))));
    }
  };
  options.monitor.max_restarts = 4;
  const Fetch& fetch = pull();
  EXPECT_EQ(finish(simulation, fetch),
            "failed (timeout): gave up after 4 restarts with no progress: stalled: the peer sent "
            "less than 1.0 KiB in 30 s");
  EXPECT_EQ(fetch.ended().restarts, 4U);
}

TEST_F(OddPeer, ARestartThatIsNeverAnsweredTimesOut) {
  options.monitor.max_restarts = 3;
  const Fetch& fetch = pull();
  respond(Status::partial_response, as_answer_extensions(answer(Type::open)), 2);
  EXPECT_THAT(finish(simulation, fetch, 1h),
              testing::EndsWith("the peer did not answer the restart within 5 min"));
}

TEST_F(OddPeer, ErrorsOfASupersededRequestAreIgnored) {
  const Fetch& fetch = pull();
  respond(Status::partial_response, as_answer_extensions(answer(Type::open)), 2);
  const graphsync::WireId old = mock.requests.front().id;
  must(restart(peer, fetch.transfer));
  simulation.run_for(1s);
  mock.send(peer, graphsync::ResponseWriter().finish(old, Status::failed_unknown, {}));
  respond(Status::completed_full, as_answer_extensions(answer(Type::restart)), order.size());
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().restarts, 1U);
}

TEST_F(OddPeer, DuplicatesAndLateMessagesAreHarmless) {
  simulation.connect(mock, peer);
  mock.tell(peer, opening(false));
  mock.tell(peer, opening(false));
  simulation.run_for(1s);
  ASSERT_EQ(mock.requests.size(), 1U);
  respond(Status::completed_full, {}, order.size());
  for (const Type type : {Type::open, Type::update, Type::voucher, Type::cancel, Type::restart,
                          Type::restart_existing}) {
    mock.tell(peer, opening(false, type));
    simulation.run_for(1s);
  }
  EXPECT_EQ(settle_down(simulation, peer), "Completed");
  EXPECT_EQ(peer.all_transfers().size(), 1U);
  EXPECT_EQ(mock.requests.size(), 1U);
  EXPECT_EQ(mock.messages.back().type, Type::complete);
}

TEST_F(OddPeer, ARestartMustRepeatTheOpening) {
  simulation.connect(mock, peer);
  mock.tell(peer, opening(false));
  Message other = opening(false, Type::restart);
  other.voucher = amount(2);
  mock.tell(peer, other);
  simulation.run_for(1s);
  EXPECT_THAT(mock.messages,
              testing::Contains(testing::AllOf(testing::Field(&Message::type, Type::restart),
                                               testing::Field(&Message::accepted, false))));
  EXPECT_EQ(latest(peer).status, TransferStatus::queued);
}

TEST_F(OddPeer, ChannelsAreBoundedAndIdleOnesMakeRoom) {
  const auto open_some = [&](std::uint64_t first_id) {
    simulation.connect(mock, peer);
    for (std::uint64_t id = first_id; id < first_id + 10; ++id) {
      Message message = opening(false);
      message.wire_id = id;
      mock.tell(peer, message);
    }
    simulation.run_for(1s);
    EXPECT_EQ(peer.transfers.size(), 4U);
    EXPECT_EQ(std::ranges::count(std::exchange(mock.messages, {}), true, &Message::accepted), 4);
  };
  open_some(100);
  simulation.reset(simulation.cable_of(mock));
  simulation.run_for(1s);
  open_some(200);
  EXPECT_THAT(peer.all_transfers().front().error,
              testing::Optional(is_error(ErrorCode::busy, "make room")));
}

TEST_F(OddPeer, AFrameThatThePeerDropsForItsSlownessIsNamedAsTheCause) {
  Simulation slow({.bytes_per_second = 20 << 10});
  Peer& sender = slow.add<Peer>();
  Mock& go = slow.add<Mock>();
  const Cid large = sender.dag().add_leaf(1, mebibyte);
  go.on_message = [&](const Message& message) {
    if (!message.opens()) return;
    go.request(sender, large,
               as_request_extensions(
                   {.type = message.type, .wire_id = message.wire_id, .accepted = true}));
    slow.schedule(10s, go, [&] { go.reset_streams(); });
  };
  options.monitor.max_restarts = 2;
  EXPECT_THAT(finish(slow, sender.push(go, large, options), 1h),
              HasSubstr("Go drops a message that takes over 10 s"));
}

}  // namespace
}  // namespace dagferry::test
