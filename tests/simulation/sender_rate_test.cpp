// The rates of single responses, and of groups.
#include "simulation/sender.hpp"

namespace dagferry::test {
namespace {

using testing::DoubleNear;

class SenderRate : public SenderTest {
 protected:
  // New requests join it.
  std::shared_ptr<graphsync::RateGroup> make_group(std::uint64_t rate) {
    sender.rate_group = std::make_shared<graphsync::RateGroup>();
    sender.limit_rate(*sender.rate_group, rate);
    return sender.rate_group;
  }
  static Extensions at_rate(std::uint64_t rate) {
    return {{graphsync::extension::rate, graphsync::encode_value(rate)}};
  }
  double seconds_until_ended(std::size_t responses) {
    const Instant start = simulation.now();
    EXPECT_TRUE(simulation.run_until([&] { return sender.ended.size() == responses; }));
    return std::chrono::duration<double>(simulation.now() - start).count();
  }
};

TEST_F(SenderRate, OfAGroupHoldsUpNoOtherResponse) {
  make_group(100'000);
  // More than there are slots, and than the budget holds.
  const Cid slow = make_dag(10, 100'000);
  for (int count = 0; count < 50; ++count) mock.request(sender, slow);
  simulation.run_for(10s);
  EXPECT_THAT(static_cast<double>(sender.wire.total_traffic().sent_bytes), DoubleNear(1e6, 1.2e5));
  EXPECT_EQ(sender.status(50).waiting_on, WaitingOn::rate_limit);

  sender.rate_group = nullptr;
  EXPECT_THAT(seconds_to_complete(mock.request(sender, make_dag(20, 100'000))),
              DoubleNear(0.1, 0.1));
}

TEST_F(SenderRate, OfAGroupAlsoBindsRequestsThatComeOneAtATime) {
  make_group(10'000);
  double seconds = 0;
  for (std::uint64_t seed = 0; seed <= 10; ++seed)
    seconds += seconds_to_complete(mock.request(sender, sender.dag->add_leaf(seed, 10'000)));
  EXPECT_THAT(seconds, DoubleNear(10, 0.2));
}

TEST_F(SenderRate, CanBeSetAndLiftedUnderWay) {
  sender.config.limits.send_budget_per_peer = 20'000;
  const auto group = make_group(0);
  const Cid root = make_dag(100, 10'000);
  for (int count = 0; count < 3; ++count) mock.request(sender, root);
  ASSERT_TRUE(simulation.run_until([&] { return sender.count(Kind::block_sent) > 10; }));
  sender.limit_rate(*group, 10'000);
  simulation.run_for(1s);
  const std::size_t before = sender.count(Kind::block_sent);
  simulation.run_for(20s);
  EXPECT_THAT(static_cast<double>(sender.count(Kind::block_sent) - before), DoubleNear(20, 1));

  sender.limit_rate(*group, 1);
  simulation.run_for(1min);
  sender.limit_rate(*group, 0);
  EXPECT_LT(seconds_until_ended(3), 1);
}

TEST_F(SenderRate, OfAGroupGoesToTheOthersWhenOneIsPausedOrDismissed) {
  make_group(100'000);
  for (int count = 0; count < 3; ++count) mock.request(sender, make_dag(100, 10'000));
  simulation.run_for(300ms);
  sender.steer(1, {Action::pause});
  simulation.act(sender,
                 [&] { sender.responder.dismiss(2, Status::cancelled, {}, {}, simulation.now()); });
  ASSERT_TRUE(simulation.run_until([&] { return sender.ended.contains(3); }, 11s));
  sender.steer(1, {Action::resume});
  EXPECT_THAT(seconds_until_ended(3), DoubleNear(10, 0.3));
  EXPECT_TRUE(sender.is_at_rest());
}

TEST_F(SenderRate, ThatThePeerAsksForIsConfirmedAndCanBeChanged) {
  const graphsync::WireId id = mock.request(sender, make_dag(300, 10'000), at_rate(100'000));
  simulation.run_for(10s);
  EXPECT_EQ(graphsync::find_flag(mock.responses.at(0).extensions, graphsync::extension::rate),
            true);
  EXPECT_THAT(static_cast<double>(received(id).size()), DoubleNear(100, 3));
  mock.update(sender, id, at_rate(50'000));
  simulation.run_for(10s);
  EXPECT_THAT(static_cast<double>(received(id).size()), DoubleNear(150, 4));
  mock.update(sender, id, at_rate(0));
  EXPECT_THAT(seconds_to_complete(id), DoubleNear(0.1, 0.1));
}

TEST_F(SenderRate, ThatThePeerAsksForCannotRaiseOurs) {
  make_group(100'000);
  EXPECT_THAT(seconds_to_complete(mock.request(sender, make_dag(100, 10'000), at_rate(UINT64_MAX))),
              DoubleNear(10, 0.3));
}

TEST_F(SenderRate, ThatIsMalformedIsRefusedByName) {
  const graphsync::WireId id = mock.request(
      sender, make_dag(1, 10), {{graphsync::extension::rate, must(from_dag_json("-1"))}});
  simulation.run_for(1s);
  EXPECT_EQ(last_status(id), Status::failed_unknown);
  EXPECT_THAT(must(graphsync::Reason::find(mock.responses.back().extensions)).message,
              HasSubstr("dagferry/rate/1 is malformed"));
}

TEST_F(SenderRate, FarBelowABlockStillSatisfiesTheDefaultStallMonitor) {
  mock.request(sender, make_dag(3, mebibyte), at_rate(1000));
  simulation.run_for(10s);
  const MonitorOptions monitor;
  for (int interval = 0; interval < 10; ++interval) {
    const std::uint64_t before = sender.wire.total_traffic().sent_bytes;
    simulation.run_for(monitor.stall_interval);
    EXPECT_THAT(sender.wire.total_traffic().sent_bytes - before,
                testing::AllOf(testing::Ge(monitor.stall_min_bytes), testing::Lt(2000U)));
  }
}

TEST_F(SenderRate, OfAThousandSmallRequestsIsKeptAndEachTellsItsPayload) {
  sender.checks_itself = false;
  make_group(100'000);
  for (std::uint64_t seed = 0; seed < 1000; ++seed)
    mock.request(sender, sender.dag->add_leaf(seed, 900));
  // Each block comes with about 100 bytes of framing.
  EXPECT_THAT(seconds_until_ended(1000), DoubleNear(10, 0.3));
  for (const auto& [request, ended] : sender.ended) {
    ASSERT_EQ(ended.status, Status::completed_full);
    ASSERT_EQ(ended.last.progress.blocks, 1U);
    ASSERT_EQ(ended.last.payload_bytes, 900U);
  }
  EXPECT_TRUE(sender.is_at_rest());
}

}  // namespace
}  // namespace dagferry::test
