// Rate limits on the virtual clock, where they can be held to a few percent.
#include "simulation/channels.hpp"
#include "support/udp_network.hpp"

namespace dagferry::test {
namespace {

using testing::DoubleNear;

double seconds_of(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// A pull or a push, limited at its sender or at its receiver, over QUIC or TCP.
class Rates : public testing::TestWithParam<std::tuple<bool, bool, bool>> {
 protected:
  static bool is_pull() { return std::get<0>(GetParam()); }
  static bool at_sender() { return std::get<1>(GetParam()); }
  static bool over_quic() { return std::get<2>(GetParam()); }

  Peer& add(Limits limits = {}) {
    // QUIC's credit comes in steps of 16 KiB, which take long at the lowest rate here.
    if (over_quic()) limits.send_timeout = 1h;
    Peer& peer = simulation.add<Peer>(limits);
    return over_quic() ? udp.attach(peer) : peer;
  }

  static Limits limited(std::uint64_t in_all, std::uint64_t per_peer) {
    if (at_sender()) return {.send_rate = in_all, .send_rate_per_peer = per_peer};
    return {.receive_rate = in_all, .receive_rate_per_peer = per_peer};
  }

  // Between `hub`, which has the limit, and a new peer.
  Fetch& open(Peer& hub, std::size_t leaves, std::size_t leaf_bytes) {
    Peer& other = add();
    Peer& sender = at_sender() ? hub : other;
    Peer& receiver = at_sender() ? other : hub;
    others.push_back(&other);
    const Cid root = sender.dag().add_tree(leaves, leaf_bytes, 1000, others.size() << 20U);
    const FetchOptions options{.protocol = Protocol::data_transfer, .monitor = {}};
    return is_pull() ? receiver.fetch(sender, root, options) : sender.push(receiver, root, options);
  }

  double seconds_to_finish(const Fetch& fetch) {
    EXPECT_EQ(finish(simulation, fetch, 50min), "completed");
    EXPECT_EQ(fetch.ended().restarts, 0U);
    return seconds_of(fetch.ended_at - started);
  }

  Simulation simulation;
  UdpNetwork udp{simulation};
  Instant started = simulation.now();
  std::vector<Peer*> others;
};

TEST_P(Rates, OneTransferMovesAtTheLimit) {
  Peer& hub = add(limited(0, mebibyte));
  EXPECT_THAT(seconds_to_finish(open(hub, 10, mebibyte)), DoubleNear(10, 0.2));
  EXPECT_TRUE(comes_to_rest(simulation, hub, *others.front()));
}

TEST_P(Rates, PeersShareTheTotalEqually) {
  Peer& hub = add(limited(mebibyte, mebibyte / 2));
  std::vector<Fetch*> fetches;
  while (fetches.size() < 5) fetches.push_back(&open(hub, 32, 64 << 10));
  for (const Fetch* fetch : fetches) EXPECT_THAT(seconds_to_finish(*fetch), DoubleNear(10, 0.4));
}

TEST_P(Rates, ALimitUnderTheMonitorsMinimumIsNoStallOnEitherSide) {
  // 600 bytes in each interval, and the monitors want 1,024.
  Peer& hub = add(limited(20, 0));
  const Fetch& fetch = open(hub, 8, 64 << 10);
  simulation.run_for(20min);
  EXPECT_EQ(latest(hub).waiting_on, WaitingOn::rate_limit);
  for (const Peer* peer : {&hub, others.front()}) {
    EXPECT_EQ(latest(*peer).condition, Condition::moving) << latest(*peer).cause;
    EXPECT_EQ(latest(*peer).restarts + latest(*peer).attempts, 0U);
  }
  simulation.act(hub, [&] { hub.stack.set_limits({}, simulation.now()); });
  EXPECT_THAT(seconds_to_finish(fetch), DoubleNear(1200, 1));
}

TEST_P(Rates, ADeadLinkIsStillNoticed) {
  Peer& hub = add(limited(mebibyte, 0));
  const Fetch& fetch = open(hub, 128, 64 << 10);
  simulation.run_for(2s);
  simulation.break_a_cable(true);
  udp.silence_connections();
  simulation.run_for(10s);
  EXPECT_EQ(latest(hub).condition, Condition::stalled);
  EXPECT_EQ(finish(simulation, fetch, 1min), "completed");
  EXPECT_EQ(fetch.ended().restarts, 1U);
}

INSTANTIATE_TEST_SUITE_P(Each, Rates,
                         testing::Combine(testing::Bool(), testing::Bool(), testing::Bool()),
                         [](const auto& one) {
                           return std::string(std::get<0>(one.param) ? "pull" : "push") +
                                  (std::get<1>(one.param) ? "_at_sender" : "_at_receiver") +
                                  (std::get<2>(one.param) ? "_over_quic" : "");
                         });

TEST(Rate, OfOneTransferHoldsOnlyWhileThatRuns) {
  Simulation simulation;
  Peer& server = simulation.add<Peer>();
  Peer& client = simulation.add<Peer>();
  const FetchOptions options{
      .protocol = Protocol::data_transfer, .monitor = {}, .rate_limit = 100 << 10};
  const Fetch& slow = client.fetch(server, server.dag().add_tree(1200, 10 << 10), options);
  simulation.run_for(100s);
  // Progress comes a message at a time.
  EXPECT_THAT(static_cast<double>(slow.progress.bytes), DoubleNear(10'000 << 10, 200 << 10));

  must(pause(client, slow.transfer));
  const Fetch& other = client.fetch(server, server.dag().add_tree(8, mebibyte, 16, 1 << 20));
  EXPECT_EQ(finish(simulation, other, 1s), "completed");
}

}  // namespace
}  // namespace dagferry::test
