// A pause holds the messages that have not started.
#include "simulation/sender.hpp"

namespace dagferry::test {
namespace {

class SenderPause : public SenderTest {
 protected:
  // Each of these fills a message.
  static constexpr std::size_t leaf_bytes = 100'000;

  SenderPause()
      : SenderTest({.bytes_per_second = mebibyte, .socket_buffer_bytes = 64 << 10},
                   {.send_budget_per_peer = 2 * mebibyte}) {}

  // Runs until a few blocks have arrived, and the budget is full or the walk has ended.
  graphsync::WireId start(const Cid& root) {
    const graphsync::WireId id = mock.request(sender, root);
    EXPECT_TRUE(simulation.run_until([&] { return received(id).size() >= 3; }));
    return id;
  }
  void set_peer_pause(const graphsync::WireId& id, bool paused) {
    mock.update(sender, id, {{graphsync::extension::pause, graphsync::encode_value(paused)}});
  }
  void expect_whole_dag(const graphsync::WireId& id, const Cid& root) {
    EXPECT_GE(seconds_to_complete(id), 0);
    simulation.run_for(1s);
    EXPECT_EQ(received(id), walk(*sender.dag, root).cids);
    EXPECT_EQ(last_status(id), Status::completed_full);
  }
  [[nodiscard]] std::size_t held_bytes() const { return sender.responder.scheduler().held_bytes(); }
};

TEST_F(SenderPause, FinishesOneMessageAndHoldsTheRest) {
  const Cid root = make_dag(60, leaf_bytes);
  const graphsync::WireId id = start(root);
  const std::uint64_t sent = sender.status(1).progress.blocks;
  sender.steer(1, {Action::pause});
  EXPECT_TRUE(sender.status(1).is_pausing);

  simulation.run_for(30min);
  EXPECT_EQ(received(id).size(), sent + 1);
  EXPECT_EQ(last_status(id), Status::paused);
  EXPECT_FALSE(sender.status(1).is_pausing);
  EXPECT_FALSE(sender.status(1).on_wire);
  EXPECT_GT(held_bytes(), mebibyte);
  EXPECT_EQ(sender.responder.scheduler().reserved_bytes(), 0U);
  EXPECT_EQ(sender.wire.total_traffic().backlog_bytes, 0U);

  sender.steer(1, {Action::resume});
  expect_whole_dag(id, root);
  EXPECT_LE(sender.wire.total_traffic().queued_bytes, sender.wire.total_traffic().sent_bytes);
  EXPECT_TRUE(sender.is_at_rest());
}

TEST_F(SenderPause, KeepsASmallResponseFromCompleting) {
  const Cid root = make_dag(12, leaf_bytes);
  const graphsync::WireId id = start(root);
  ASSERT_EQ(sender.count(Kind::block_queued), 13U);
  sender.steer(1, {Action::pause, note("wait")});
  simulation.run_for(1min);
  EXPECT_EQ(last_status(id), Status::paused);
  EXPECT_EQ(sender.status(1).paused_by_us, true);
  EXPECT_EQ(sender.status(1).waiting_on, WaitingOn::pause);
  EXPECT_THAT(mock.responses,
              testing::Contains(testing::Field(&graphsync::Response::extensions, note("wait"))));
  EXPECT_THAT(sender.ended, IsEmpty());

  sender.steer(1, {Action::resume});
  expect_whole_dag(id, root);
  EXPECT_EQ(sender.ended.at(1).last.progress.blocks, 13U);
}

TEST_F(SenderPause, DoesNotWaitForASlowDisk) {
  const graphsync::WireId id = start(make_dag(60, leaf_bytes));
  sender.disk_delay = 10s;
  ASSERT_TRUE(simulation.run_until([&] { return sender.status(1).waiting_on == WaitingOn::disk; }));
  const std::uint64_t sent = sender.status(1).progress.blocks;
  ASSERT_GT(sender.count(Kind::block_queued), sent + 5);
  sender.steer(1, {Action::pause});
  simulation.run_for(1min);
  EXPECT_EQ(received(id).size(), sent + 1);
}

TEST_F(SenderPause, ByThePeerIsAnsweredAheadOfTheHeldBlocks) {
  const Cid root = make_dag(60, leaf_bytes);
  const graphsync::WireId id = start(root);
  set_peer_pause(id, true);
  ASSERT_TRUE(simulation.run_until([&] { return sender.status(1).paused_by_peer; }));
  const std::uint64_t sent = sender.status(1).progress.blocks;
  simulation.run_for(2s);
  EXPECT_EQ(received(id).size(), sent + 1);
  EXPECT_EQ(graphsync::find_flag(mock.responses.back().extensions, graphsync::extension::pause),
            true);

  // Either side's pause is enough.
  sender.steer(1, {Action::pause});
  set_peer_pause(id, false);
  simulation.run_for(1min);
  EXPECT_EQ(received(id).size(), sent + 1);
  sender.steer(1, {Action::resume});
  expect_whole_dag(id, root);
}

TEST_F(SenderPause, LeavesTheBudgetToThePeersOtherResponses) {
  for (RequestId request = 1; request <= 3; ++request) {
    start(make_dag(40, leaf_bytes));
    sender.steer(request, {Action::pause});
  }
  ASSERT_GT(held_bytes(), 4 * mebibyte);
  EXPECT_THAT(seconds_to_complete(mock.request(sender, make_dag(40, leaf_bytes))),
              testing::DoubleNear(4, 0.3));
}

TEST_F(SenderPause, LetsBlocksGoOnceTooManyAreHeld) {
  for (RequestId request = 1; request <= 8; ++request) {
    start(make_dag(40, leaf_bytes));
    sender.steer(request, {Action::pause});
    ASSERT_TRUE(simulation.run_until([&] { return !sender.status(request).is_pausing; }));
  }
  EXPECT_THAT(held_bytes(), testing::AllOf(testing::Gt(6 * mebibyte), testing::Le(9 * mebibyte)));
  EXPECT_GT(sender.status(8).progress.blocks, 15U);
}

TEST_F(SenderPause, FreesWhatItHoldsHoweverTheResponseEnds) {
  sender.claims = false;
  std::vector<graphsync::WireId> ids;
  for (RequestId request = 1; request <= 5; ++request) {
    ids.push_back(start(make_dag(12, leaf_bytes)));
    sender.steer(request, {Action::pause});
    if (request == 1) sender.steer(request, {Action::end});
    if (request == 2) {
      mock.send(sender, graphsync::encode_request(
                            {.id = ids.back(), .type = graphsync::Request::Type::cancel}));
    }
    if (request == 3) simulation.run_for(61min);
    if (request == 4) {
      simulation.act(sender, [&] {
        sender.responder.dismiss(request, Status::cancelled, {}, {}, simulation.now());
      });
    }
    if (request == 5) simulation.reset(simulation.cable_of(mock));
    simulation.run_for(2s);
    EXPECT_TRUE(sender.is_at_rest()) << request;
    EXPECT_LT(received(ids.back()).size(), 8U) << request;
  }
  for (const std::size_t at : {0U, 2U, 3U}) EXPECT_EQ(last_status(ids[at]), Status::cancelled);
  EXPECT_EQ(sender.count(Kind::block_sent) + sender.count(Kind::block_failed), 5U * 13);
}

TEST_F(SenderPause, FromABlocksCallbackLetsThatBlockGo) {
  const auto hooks = std::make_shared<Hooks>();
  hooks->queued = [](const RequestInfo&, const BlockInfo& block) {
    return Verdict{block.index == 10 ? Action::pause : Action::none};
  };
  sender.config.policy = hooks;
  const graphsync::WireId id = start(make_dag(40, leaf_bytes));
  EXPECT_TRUE(sender.status(1).is_pausing);
  simulation.run_for(1min);
  EXPECT_EQ(received(id).size(), 10U);
  EXPECT_EQ(last_status(id), Status::paused);
  EXPECT_FALSE(sender.status(1).is_pausing);
}

TEST_F(SenderPause, AndResumeAtAnyMomentKeepTheOrder) {
  for (RequestId request = 1; request <= 10; ++request) {
    const Cid root = make_dag(300, 3000);
    mock.responses.clear();
    const graphsync::WireId id = start(root);
    while (!sender.ended.contains(request)) {
      const bool pauses = simulation.pick(3) == 0;
      if (simulation.pick(2) == 0) {
        sender.steer(request, {pauses ? Action::pause : Action::resume});
      } else {
        set_peer_pause(id, pauses);
      }
      simulation.run_for(simulation.up_to(40ms));
    }
    simulation.run_for(1s);
    EXPECT_EQ(received(id), walk(*sender.dag, root).cids);
    // An update that comes after the end is refused, with the status "cancelled".
    const std::vector<Status> statuses = mock.statuses(id);
    EXPECT_THAT(std::vector(std::ranges::find(statuses, Status::completed_full), statuses.end()),
                testing::AnyOf(ElementsAre(Status::completed_full),
                               ElementsAre(Status::completed_full, Status::cancelled)));
  }
}

}  // namespace
}  // namespace dagferry::test
