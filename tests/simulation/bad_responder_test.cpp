#include "base/varint.hpp"
#include "ipld/dag_cbor.hpp"
#include "simulation/common.hpp"

namespace dagferry::test {
namespace {

using graphsync::ResponseWriter;

class BadResponder : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(simulation.run_until([&] { return !mock.requests.empty(); }));
  }

  void add(std::size_t count) {
    for (const Cid& cid : std::span(order).first(count)) add(cid, cid);
  }
  void add(const Cid& listed, const Cid& sent) {
    writer.add_entry(listed, graphsync::Action::present);
    writer.add_block(listed, SharedBytes(must(must(dag.get(sent)))));
  }
  void answer(Status status, const Extensions& extensions = {}) {
    mock.send(client, writer.finish(mock.requests.back().id, status, extensions));
  }
  [[nodiscard]] std::size_t stored() const { return fetch.disk->dag().size(); }

  Dag dag;
  Cid root = dag.add_tree(8, 20, 4);
  std::vector<Cid> order = walk(dag, root).cids;
  Simulation simulation;
  Peer& client = simulation.add<Peer>();
  Mock& mock = simulation.add<Mock>();
  Fetch& fetch = client.fetch(
      mock, root,
      {.monitor = {
           .stall_min_bytes = 0, .max_restarts = 0, .accept_timeout = 2min, .idle_timeout = 2min}});
  ResponseWriter writer;
};

TEST_F(BadResponder, WrongBytesAreNamedAndNotStored) {
  add(2);
  add(order[2], order[3]);
  answer(Status::partial_response);
  EXPECT_THAT(finish(simulation, fetch),
              HasSubstr("(corrupt): the peer sent no bytes for block " + order[2].to_string()));
  EXPECT_EQ(stored(), 2U);
}

TEST_F(BadResponder, BlocksOutsideOurWalkAreNeverStored) {
  const Cid stranger = dag.add_leaf(99, 20);
  add(2);
  writer.add_block(stranger, SharedBytes(must(must(dag.get(stranger)))));
  answer(Status::partial_response);
  add(stranger, stranger);
  answer(Status::partial_response);
  EXPECT_THAT(finish(simulation, fetch), HasSubstr("(protocol): the peer answered with block"));
  EXPECT_EQ(stored(), 2U);
  ASSERT_TRUE(simulation.run_until([&] { return mock.requests.size() == 2; }));
  EXPECT_EQ(mock.requests.back().type, graphsync::Request::Type::cancel);
}

TEST_F(BadResponder, AClaimOfCompletionIsNotBelieved) {
  add(5);
  answer(Status::completed_full);
  EXPECT_THAT(finish(simulation, fetch), HasSubstr("claimed to be done before the walk's end"));
  EXPECT_EQ(stored(), 5U);
}

TEST_F(BadResponder, ARepeatThatNeverCameIsRefused) {
  add(1);
  writer.add_entry(order[1], graphsync::Action::skipped);
  answer(Status::partial_response);
  EXPECT_THAT(finish(simulation, fetch), HasSubstr("as a repeat, but never sent it"));
}

TEST_F(BadResponder, EmptyResponsesDoNotPutOffTheDeadline) {
  const Instant start = simulation.now();
  while (!fetch.done() && simulation.now() < start + 10min) {
    answer(Status::partial_response);
    simulation.run_for(1s);
  }
  EXPECT_EQ(fetch.result(), "failed (timeout): the peer sent no block for 2 min");
  EXPECT_LE(fetch.ended_at, start + 121s);
}

TEST_F(BadResponder, AReasonIsShownEscaped) {
  Extensions extensions;
  graphsync::Reason{"rejected", "no\x1b[2Jway"}.add_to(extensions);
  answer(Status::rejected, extensions);
  EXPECT_EQ(
      finish(simulation, fetch),
      "failed (rejected): the peer rejected the request (GraphSync status 30): no\\x1b[2Jway");
}

TEST_F(BadResponder, EndlessRefusalsThatInviteARetryEnd) {
  Extensions extensions;
  graphsync::Reason{graphsync::Reason::pause_dropped, "again"}.add_to(extensions);
  while (!fetch.done() && mock.requests.size() < 100) {
    answer(Status::cancelled, extensions);
    simulation.run_for(1s);
  }
  EXPECT_THAT(fetch.result(), HasSubstr("the peer drops every request"));
}

TEST_F(BadResponder, AnOversizedFrameEndsTheRequestAtItsLength) {
  Bytes length;
  append_varint(length, 1ULL << 40U);
  mock.send(client, {{SharedBytes(length)}});
  EXPECT_THAT(finish(simulation, fetch), HasSubstr("is over the limit"));
  EXPECT_EQ(client.count(Kind::receive_error), 1U);
}

TEST_F(BadResponder, AMalformedMessageEndsTheRequest) {
  mock.send(client, {{SharedBytes(from_hex("06 a1 63 67 73 33 a0"))}});
  EXPECT_THAT(finish(simulation, fetch), HasSubstr("malformed GraphSync message"));
}

TEST_F(BadResponder, AnotherPeerCannotAnswer) {
  Mock& stranger = simulation.add<Mock>();
  simulation.connect(stranger, client);
  stranger.send(client, ResponseWriter().finish(mock.requests[0].id, Status::rejected, {}));
  simulation.run_for(1s);
  add(order.size());
  answer(Status::completed_full);
  EXPECT_EQ(finish(simulation, fetch), "completed");
}

// Go packs responses together, with one pool of blocks.
TEST_F(BadResponder, OneMessageForTwoRequestsGivesEventsForEach) {
  using ipld::Value;
  const Fetch& other = client.fetch(mock, root);
  ASSERT_TRUE(simulation.run_until([&] { return mock.requests.size() == 2; }));
  const Bytes block = must(must(dag.get(root)));
  const Value entry(ipld::List{Value(root), Value("p")});
  ipld::List responses;
  for (const graphsync::Request& request : mock.requests) {
    responses.emplace_back(ipld::Map{{"reqid", Value(to_bytes(request.id))},
                                     {"stat", Value::integer(14)},
                                     {"meta", Value(ipld::List{entry})}});
  }
  const Value pooled(ipld::List{Value(ipld::Prefix::of(root).encode()), Value(block)});
  const Bytes body = ipld::dag_cbor::encode(Value::map_of(
      "gs2", Value(ipld::Map{{"blk", Value(ipld::List{pooled})}, {"rsp", Value(responses)}})));
  Bytes length;
  append_varint(length, body.size());
  mock.send(client, {{SharedBytes(length), SharedBytes(body)}});
  simulation.run_for(1s);

  std::set<RequestId> told;
  for (const Event& event : client.events) {
    if (event.kind != Kind::block_received) continue;
    EXPECT_EQ(std::tuple(event.peer, event.block.cid, event.block.index, event.block.wire_bytes),
              std::tuple(mock.id.to_string(), root, 1U, block.size()));
    told.insert(event.request);
  }
  EXPECT_EQ(told, (std::set{fetch.id, other.id}));
}

TEST_F(BadResponder, IgnoringAPauseGivesATimeoutAndACancel) {
  add(3);
  answer(Status::partial_response, graphsync::confirmations(mock.requests[0].extensions));
  run_to_block(simulation, fetch, 3);

  const Instant asked = simulation.now();
  const auto paused = client.pause(fetch.id, 5s);
  ASSERT_TRUE(simulation.run_until([&] { return *paused && mock.requests.size() == 3; }));
  EXPECT_THAT(error_of(must(*paused)),
              is_error(ErrorCode::timeout, "did not answer the pause within 5 s"));
  EXPECT_NEAR((simulation.now() - asked) / 1ms, 5000, 20);
  EXPECT_EQ(mock.requests[1].type, graphsync::Request::Type::update);
  EXPECT_EQ(mock.requests[2].type, graphsync::Request::Type::cancel);

  client.steer(fetch.id, {Action::resume});
  ASSERT_TRUE(simulation.run_until([&] { return mock.requests.size() == 4; }));
  EXPECT_NE(mock.requests[3].id, mock.requests[0].id);
  add(order.size());
  answer(Status::completed_full);
  EXPECT_EQ(finish(simulation, fetch), "completed");
}

}  // namespace
}  // namespace dagferry::test
