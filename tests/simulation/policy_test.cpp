#include "ipld/dag_cbor.hpp"
#include "simulation/channels.hpp"

namespace dagferry::test {
namespace {

class Policies : public testing::Test {
 protected:
  Simulation simulation;
  std::shared_ptr<Hooks> hooks = std::make_shared<Hooks>();
  Peer& server = simulation.add<Peer>(Limits{}, hooks);
  Peer& client = simulation.add<Peer>(Limits{}, hooks);
  Cid root = server.dag().add_tree(64, 100, 4);
};

TEST_F(Policies, RejectWithAReasonHavingSeenTheRequest) {
  hooks->request = [&](const RequestInfo& info) {
    EXPECT_EQ(info.peer, client.id.to_string());
    EXPECT_EQ(info.root, root);
    EXPECT_EQ(info.priority, 7);
    EXPECT_EQ(must(to_dag_json(info.selector)),
              R"({"R":{":>":{"a":{">":{"@":{}}}},"l":{"none":{}}}})");
    return Admission{.action = Admission::Action::reject,
                     .reason = "not for " + note_in(info.extensions)};
  };
  EXPECT_EQ(
      finish(simulation, client.fetch(server, root, {.priority = 7, .extensions = note("you")})),
      "failed (rejected): the peer rejected the request (GraphSync status 30): not for you");
  EXPECT_EQ(server.dag().reads(), 0U);
}

TEST_F(Policies, CannotBePassedByAPartThatAlsoNamesAPush) {
  hooks->request = [](const RequestInfo&) { return Admission{Admission::Action::reject}; };
  Mock& mock = simulation.add<Mock>();
  simulation.connect(mock, server);
  Extensions extensions = datatransfer::as_part_extensions(
      {.is_request = true,
       .type = datatransfer::Message::Type::open,
       .wire_id = 1,
       .voucher = datatransfer::own_voucher(),
       .is_pull = true,
       .root = root,
       .selector = ipld::dag_cbor::encode(ipld::Query::whole_dag().syntax)});
  const graphsync::WireId part = mock.request(server, root, extensions);
  graphsync::Subrequest{.channel = 1}.add_to(extensions);
  const graphsync::WireId both = mock.request(server, root, extensions);
  simulation.run_for(5s);
  EXPECT_THAT(mock.statuses(part), ElementsAre(Status::rejected));
  EXPECT_THAT(mock.statuses(both), ElementsAre(Status::failed_unknown));
  EXPECT_EQ(server.dag().reads(), 0U);
}

TEST_F(Policies, DecideLaterAndHoldUpNobodyMeanwhile) {
  hooks->request = [&](const RequestInfo& info) {
    return info.priority == 1 ? std::nullopt : std::optional(Admission{});
  };
  const Fetch& undecided = client.fetch(server, root, {.priority = 1});
  EXPECT_EQ(finish(simulation, client.fetch(server, root)), "completed");
  simulation.run_for(1min);
  const RequestStats waiting = server.stats(client).incoming.at(0);
  EXPECT_EQ(waiting.waiting_on, WaitingOn::decision);

  simulation.act(
      server, [&] { server.engine.responder().decide(waiting.request.id, {}, simulation.now()); });
  EXPECT_EQ(finish(simulation, undecided), "completed");
}

TEST_F(Policies, ThatNeverDecideOrResumeAreOverruledByTheDeadline) {
  hooks->request = [&](const RequestInfo& info) {
    return info.priority == 1 ? std::nullopt
                              : std::optional(Admission{Admission::Action::accept_paused});
  };
  const MonitorOptions patient{.max_restarts = 0, .accept_timeout = 2h, .idle_timeout = 2h};
  const Fetch& undecided = client.fetch(server, root, {.priority = 1, .monitor = patient});
  const Fetch& paused = client.fetch(server, root, {.monitor = patient});
  EXPECT_THAT(finish(simulation, undecided, 61min), HasSubstr("was left undecided for 1 h"));
  EXPECT_THAT(finish(simulation, paused, 1min), HasSubstr("was paused for 1 h"));
  EXPECT_TRUE(comes_to_rest(simulation, server, client));
}

TEST_F(Policies, ChooseAStoreAndALinkBudget) {
  const auto other = std::make_shared<Dag>();
  const Cid elsewhere = other->add_tree(64, 100, 4, 1);
  hooks->request = [&](const RequestInfo& info) {
    return Admission{.store = other, .link_budget = static_cast<std::uint64_t>(info.priority)};
  };
  EXPECT_EQ(finish(simulation, client.fetch(server, elsewhere, {.priority = 85})), "completed");
  EXPECT_THAT(finish(simulation, client.fetch(server, root)), HasSubstr("(not_found)"));
  const Fetch& cut = client.fetch(server, elsewhere, {.priority = 84});
  EXPECT_THAT(finish(simulation, cut), HasSubstr("passed its budget of 84 links"));
  EXPECT_EQ(cut.disk->dag().size(), 84U);
}

TEST_F(Policies, MeterDataWithUpdatesInBothDirections) {
  std::vector<std::string> conversation;
  hooks->request = [](const auto&) { return Admission{.extensions = note("welcome")}; };
  hooks->queued = [](const RequestInfo&, const BlockInfo& block) {
    return block.index % 40 == 0 ? Verdict{Action::pause, note(fmt::format("pay {}", block.index))}
                                 : Verdict{};
  };
  hooks->response = [&](const RequestInfo&, int status, const Extensions& extensions) {
    if (extensions.empty()) return Verdict{};
    conversation.push_back(fmt::format("{} {}", status, note_in(extensions)));
    return Verdict{.extensions = status == 15 ? note("paid") : Extensions()};
  };
  hooks->update = [&](const RequestInfo&, const Extensions& extensions) {
    conversation.push_back(note_in(extensions));
    return Verdict{Action::resume, note("thanks")};
  };
  EXPECT_EQ(finish(simulation, client.fetch(server, root)), "completed");
  EXPECT_THAT(conversation, ElementsAre("10 welcome", "15 pay 40", "paid", "14 thanks", "15 pay 80",
                                        "paid", "14 thanks"));
}

TEST_F(Policies, ThatAreSlowLetNoFloodOfUpdatesPileUp) {
  Mock& mock = simulation.add<Mock>();
  simulation.connect(mock, server);
  // Delays the policy's job alone, which starts right after this event.
  server.on_event = [&](const Event& event) {
    if (event.kind == Event::Kind::request_queued) server.disk_delay = 2min;
  };
  const graphsync::WireId id = mock.request(server, root);
  simulation.run_for(1s);
  server.disk_delay = 0s;
  for (int update = 0; update < 8; ++update)
    mock.update(server, id, note(std::string(mebibyte, 'u')));
  simulation.run_for(3min);
  EXPECT_THAT(mock.statuses(id), ElementsAre(Status::failed_busy));
  EXPECT_TRUE(server.is_at_rest());
}

TEST_F(Policies, EndAtABlockOnEitherSide) {
  hooks->queued = [](const RequestInfo& info, const BlockInfo& block) {
    return info.priority == 1 && block.index == 20 ? Verdict{Action::end, {}, "enough"} : Verdict{};
  };
  hooks->received = [](const RequestInfo& info, const BlockInfo&, std::string_view path) {
    return info.priority == 2 && path == "1/0" ? Verdict{Action::end, {}, "seen it"} : Verdict{};
  };
  const Fetch& by_server = client.fetch(server, root, {.priority = 1});
  const Fetch& by_client = client.fetch(server, root, {.priority = 2});
  EXPECT_THAT(finish(simulation, by_server), HasSubstr("status 35): enough"));
  EXPECT_EQ(finish(simulation, by_client), "interrupted (interrupted): seen it");
  EXPECT_EQ(by_server.disk->dag().size(), 20U);
  EXPECT_EQ(by_client.disk->dag().size(), 24U);
  EXPECT_TRUE(comes_to_rest(simulation, server, client));
}

TEST_F(Policies, ExtensionsThatCannotBeSentEndTheRequestWithTheCause) {
  hooks->queued = [](const auto&, const auto&) { return Verdict{.extensions = {{"x", {0xFF}}}}; };
  EXPECT_THAT(finish(simulation, client.fetch(server, root)), HasSubstr("is not DAG-CBOR"));
}

}  // namespace
}  // namespace dagferry::test
