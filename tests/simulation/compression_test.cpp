// When a response is compressed, on links of known speed.
#include "simulation/common.hpp"

namespace dagferry::test {
namespace {

// Of each leaf, one part in `ratio` is noise, and the rest zeros.
Cid add_compressible(Dag& dag, std::size_t bytes, std::size_t ratio, std::size_t leaf_bytes) {
  Dag noise;
  ipld::List leaves;
  for (std::size_t at = 0; at < bytes; at += leaf_bytes) {
    Bytes leaf = must(noise.get(noise.add_leaf(at, leaf_bytes / ratio))).value();
    leaf.resize(leaf_bytes);
    leaves.emplace_back(dag.add(std::move(leaf)));
  }
  return dag.add(ipld::Value(std::move(leaves)));
}

// The part of 24 MiB that crossed the link.
double share_on_wire(std::size_t link_rate, Limits limits = {}, bool is_push = false) {
  Simulation simulation({.delay = 10us, .job_time = 10us, .bytes_per_second = link_rate});
  Peer& sender = simulation.add<Peer>(limits);
  Peer& receiver = simulation.add<Peer>();
  const Cid root = add_compressible(sender.dag(), 24 * mebibyte, 2, 8 << 10);
  const Fetch& fetch = is_push ? sender.push(receiver, root, {.protocol = Protocol::data_transfer})
                               : receiver.fetch(sender, root);
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_TRUE(comes_to_rest(simulation, sender, receiver));
  EXPECT_EQ((is_push ? receiver.pushed(root) : *fetch.disk).dag().size(), sender.dag().size());
  return static_cast<double>(fetch.ended().progress.wire_bytes) / (24 * mebibyte);
}

TEST(Compressing, IsOnWhereTheLinkIsSlow) {
  EXPECT_LT(share_on_wire(mebibyte), 0.53);
  EXPECT_LT(share_on_wire(100 * mebibyte, {}, true), 0.53);
}

TEST(Compressing, StopsOnAFastLink) {
  EXPECT_GT(share_on_wire(1000 * mebibyte, {.send_budget_per_peer = 2 * mebibyte}), 0.85);
}

TEST(Compressing, CanBeTurnedOff) { EXPECT_GT(share_on_wire(mebibyte, {.compress = false}), 1); }

TEST(Compressing, WhatIsOnItsWayToAReaderThatWaitsIsBoundedAndHoldsUpNoOther) {
  Simulation simulation({.bytes_per_second = mebibyte});
  Peer& server = simulation.add<Peer>();
  Peer& client = simulation.add<Peer>();
  std::optional<Job> held;
  bool reads = true;
  const JobQueue run = simulation.job_queue(client);
  const FetchOptions piped{.monitor = {}, .reader = [&](Job job) {
                             reads ? run(std::move(job)) : void(held = std::move(job));
                           }};
  const Cid root = add_compressible(server.dag(), 100 * mebibyte, 10'000, mebibyte);
  const Fetch& fetch = client.fetch(server, root, piped);
  run_to_block(simulation, fetch, 2);
  reads = false;
  simulation.run_for(10s);

  const Fetch& other = client.fetch(server, server.dag().add_tree(4, 1000));
  EXPECT_EQ(finish(simulation, other, 10s), "completed");
  reads = true;
  ASSERT_TRUE(held);
  simulation.act(client, [&] { run(*std::move(held)); });
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().restarts, 0U);
  EXPECT_GT(server.dag().reads(), 120U) << "what was not kept is sent again";
}

}  // namespace
}  // namespace dagferry::test
