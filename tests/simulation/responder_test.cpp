#include "simulation/common.hpp"

namespace dagferry::test {
namespace {

class Responder : public testing::Test {
 protected:
  // One letter for each entry, in upper case if its bytes came too.
  std::string ask(Extensions extensions) {
    const graphsync::WireId id = mock.request(server, root, std::move(extensions));
    simulation.run_for(1s);
    std::string actions;
    for (const graphsync::Entry& entry : mock.entries(id)) {
      actions +=
          static_cast<char>(std::to_underlying(entry.action) - (entry.block ? 'a' - 'A' : 0));
    }
    return fmt::format("{} {}", actions, std::to_underlying(mock.statuses(id).back()));
  }

  static Extensions with(const char* name, const std::string& json) {
    return {{name, must(from_dag_json(json))}};
  }

  Simulation simulation;
  Peer& server = simulation.add<Peer>();
  Mock& mock = simulation.add<Mock>();
  Cable& cable = simulation.connect(mock, server);
  // So large that no two share a message, in which a repeat would seem to come with its bytes.
  Cid a = server.dag().add_leaf(1, 200'000);
  Cid b = server.dag().add_leaf(2, 200'000);
  Cid pair = server.dag().add(ipld::Value(ipld::List{ipld::Value(a), ipld::Value(b)}));
  Cid root = server.dag().add(
      ipld::Value(ipld::List{ipld::Value(pair), ipld::Value(Dag().add_leaf(3, 9)),
                             ipld::Value(pair), ipld::Value(server.dag().add_leaf(4, 9))}));
};

TEST_F(Responder, ListsRepeatsAsGoDoesUnlessAskedToSkipThem) {
  EXPECT_EQ(ask({}), "PPPPmpppP 21");
  EXPECT_EQ(ask(with(graphsync::extension::skip_repeats, "true")), "PPPPmsP 21");
}

TEST_F(Responder, CountsFirstBlocksAsGoDoes) {
  EXPECT_EQ(ask(with(graphsync::extension::do_not_send_first, "3")), "pppPmpppP 21");
  EXPECT_EQ(ask(with(graphsync::extension::do_not_send_first, "-1")), "PPPPmpppP 21");
  Extensions both = with(graphsync::extension::skip_repeats, "true");
  both.merge(with(graphsync::extension::do_not_send_first, "8"));
  EXPECT_EQ(ask(both), "ppppmsP 21");
}

TEST_F(Responder, LeavesOutListedCids) {
  EXPECT_EQ(
      ask(with(graphsync::extension::do_not_send_cids, R"([{"/":")" + a.to_string() + "\"}]")),
      "PPpPmpppP 21");
  EXPECT_EQ(ask(with(graphsync::extension::dedup_by_key, R"("key")")), "PPPPmpppP 21");
}

TEST_F(Responder, RefusesExtensionsOfTheWrongKind) {
  for (const char* name :
       {graphsync::extension::do_not_send_cids, graphsync::extension::do_not_send_first,
        graphsync::extension::dedup_by_key, graphsync::extension::start_at}) {
    EXPECT_EQ(ask(with(name, "null")), " 32") << name;
  }
}

TEST_F(Responder, AnswersAMissingRootAndAnUndecodableBlock) {
  root = Dag().add_leaf(9, 9);
  EXPECT_EQ(ask({}), "m 34");
  root = server.dag().add(Bytes{0xFF}, ipld::codec::dag_cbor);
  EXPECT_EQ(ask({}), "P 32");
}

TEST_F(Responder, RefusesARequestWithoutARootOrWithABadSelector) {
  mock.send(server, graphsync::encode_request({.id = {1}}));
  mock.send(server, graphsync::encode_request({.id = {2}, .root = root, .selector = {0xA0}}));
  simulation.run_for(1s);
  EXPECT_EQ(mock.statuses({1}).back(), Status::failed_unknown);
  EXPECT_EQ(mock.statuses({2}).back(), Status::failed_unknown);
}

TEST_F(Responder, IgnoresAnotherPeersCancel) {
  mock.reads = false;
  const graphsync::WireId id = mock.request(server, root);
  Mock& stranger = simulation.add<Mock>();
  simulation.connect(stranger, server);
  stranger.send(server,
                graphsync::encode_request({.id = id, .type = graphsync::Request::Type::cancel}));
  simulation.run_for(1s);
  EXPECT_EQ(server.stats(mock).incoming.size(), 1U);
  EXPECT_EQ(server.count(Kind::cancelled_by_peer), 0U);
}

TEST_F(Responder, ReportsCompletionOnlyOnceTheLastStatusIsWritten) {
  mock.reads = false;
  mock.request(server, root);
  simulation.run_for(1min);
  const RequestStats stats = server.stats(mock).incoming.at(0);
  EXPECT_EQ(stats.state, RequestState::completing_send);
  EXPECT_EQ(stats.waiting_on, WaitingOn::peer_credit);
  EXPECT_EQ(server.count(Kind::response_completed), 0U);

  simulation.run_for(10min);
  EXPECT_THAT(must(server.events.back().error),
              is_error(ErrorCode::timeout, "took no data for 10 min"));
  EXPECT_EQ(server.events.back().kind, Kind::response_failed);
  EXPECT_TRUE(server.is_at_rest());
}

}  // namespace
}  // namespace dagferry::test
