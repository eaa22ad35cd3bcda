// Transfers that share a connection do not hold each other up, and each tells its own truth.
#include "simulation/channels.hpp"

namespace dagferry::test {
namespace {

class Isolation : public testing::Test {
 protected:
  // 40 MiB, which is more than a connection's credit. It takes 2.5 s alone.
  Cid add_large(std::uint64_t seed) { return server.dag().add_tree(160, 256 << 10, 16, seed); }

  // How long a fetch of another such DAG takes now.
  Duration time_of_another() {
    const Instant start = simulation.now();
    const Fetch& other = client.fetch(server, add_large(9), options());
    EXPECT_EQ(finish(simulation, other, 1min), "completed");
    return other.ended_at - start;
  }

  static FetchOptions options() { return {.protocol = Protocol::automatic, .monitor = {}}; }

  Simulation simulation{{.bytes_per_second = 16 * mebibyte}};
  Peer& client = simulation.add<Peer>();
  Peer& server = simulation.add<Peer>();
};

TEST_F(Isolation, AReaderThatWaitsHoldsUpNoOtherFetch) {
  std::optional<Job> held;
  bool reads = true;
  const JobQueue run = simulation.job_queue(client);
  FetchOptions piped = options();
  piped.reader = [&](Job job) { reads ? run(std::move(job)) : void(held = std::move(job)); };
  const Fetch& fetch = client.fetch(server, add_large(1), piped);
  run_to_block(simulation, fetch, 5);
  reads = false;
  simulation.run_for(10s);

  EXPECT_LT(time_of_another(), 4s);
  simulation.run_for(5min);
  reads = true;
  ASSERT_TRUE(held);
  simulation.act(client, [&] { run(*std::move(held)); });
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().restarts, 0U);
  EXPECT_LT(fetch.ended().progress.wire_bytes, 41 * mebibyte) << "nothing crosses twice";
}

TEST_F(Isolation, APullsRateLimitSlowsNoOtherAndStillHolds) {
  for (const bool by_parts : {false, true}) {
    FetchOptions limited = options();
    limited.rate_limit = mebibyte;
    limited.disk->walked_to_end = by_parts;
    const Instant start = simulation.now();
    const Fetch& fetch = client.fetch(server, add_large(by_parts ? 2 : 1), limited);
    simulation.run_for(5s);
    EXPECT_LT(time_of_another(), by_parts ? 6s : 4s);
    EXPECT_EQ(finish(simulation, fetch), "completed");
    EXPECT_GT(fetch.ended_at - start, 39s);
    EXPECT_LT(fetch.ended_at - start, 44s);
    EXPECT_EQ(fetch.ended().restarts, 0U);
  }
}

TEST_F(Isolation, APushsRateLimitSlowsNoOtherAndStillHolds) {
  const Instant start = simulation.now();
  const Fetch& push = server.push(client, add_large(1), {.monitor = {}, .rate_limit = mebibyte});
  simulation.run_for(5s);
  EXPECT_LT(time_of_another(), 4s);
  EXPECT_EQ(finish(simulation, push), "completed");
  EXPECT_GT(push.ended_at - start, 39s);
  EXPECT_LT(push.ended_at - start, 44s);
}

TEST_F(Isolation, EachDirectionHasItsOwnCause) {
  const Fetch& pull =
      client.fetch(server, add_large(1), {.protocol = Protocol::automatic, .rate_limit = mebibyte});
  const Fetch& push =
      client.push(server, client.dag().add_tree(160, 256 << 10, 16, 2), {.monitor = {}});
  simulation.run_for(1s);
  EXPECT_EQ(client.transfers.find(pull.transfer)->describe().waiting_on, WaitingOn::rate_limit);
  const TransferInfo sending = client.transfers.find(push.transfer)->describe();
  EXPECT_EQ(sending.condition, Condition::moving);
  EXPECT_THAT(sending.cause, HasSubstr("we are sending as fast as"));
  EXPECT_EQ(finish(simulation, push, 4s), "completed");
}

TEST(Pausing, ASendersPauseHoldsAllButTheMessageThatHasBegun) {
  Simulation simulation({.bytes_per_second = 256 << 10, .socket_buffer_bytes = 32 << 10});
  Peer& client = simulation.add<Peer>();
  Peer& server = simulation.add<Peer>();
  const Fetch& fetch = client.fetch(server, server.dag().add_tree(8, mebibyte),
                                    {.protocol = Protocol::automatic, .monitor = {}});
  simulation.run_for(5s);
  const std::size_t blocks_sent = server.count(Kind::block_sent);
  must(pause(server, latest(server).id));
  EXPECT_EQ(latest(server).condition, Condition::pausing);
  simulation.run_for(1min);
  EXPECT_EQ(latest(server).condition, Condition::paused);
  EXPECT_EQ(latest(client).condition, Condition::paused);
  EXPECT_EQ(server.count(Kind::block_sent), blocks_sent + 1);
  must(resume(server, latest(server).id));
  EXPECT_EQ(finish(simulation, fetch), "completed");
}

}  // namespace
}  // namespace dagferry::test
