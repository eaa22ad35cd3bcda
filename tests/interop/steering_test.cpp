// Pauses, cancels, updates and resumes, with go-graphsync at the other end in each role.
#include <future>

#include "dagferry/diagnostics.hpp"
#include "dagferry/node.hpp"
#include "interop/go_peer.hpp"
#include "support/dag.hpp"
#include "support/hooks.hpp"

namespace dagferry::test {
namespace {

using namespace std::chrono_literals;
using Action = Verdict::Action;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* whole_dag = R"({"R":{":>":{"a":{">":{"@":{}}}},"l":{"none":{}}}})";
constexpr std::size_t leaf_bytes = 4096;

// A value that one thread gives, at most once, and another awaits.
template <typename T>
class Signal {
 public:
  void give(T value) {
    std::call_once(given_, [&] { promise_.set_value(std::move(value)); });
  }
  T await() {
    if (future_.wait_for(60s) != std::future_status::ready) throw std::runtime_error("no signal");
    return future_.get();
  }

 private:
  std::once_flag given_;
  std::promise<T> promise_;
  std::future<T> future_ = promise_.get_future();
};

class Steering : public WithGoPeer {
 protected:
  std::string car_of(Dag& blocks, std::string_view name) {
    blocks.write_car(folder / name, root);
    return folder / name;
  }

  GetRequest request_to(Process& server) {
    return {.target = {root},
            .sources = {server.await("ready")["addresses"][0]},
            .destination = {.store = fetched}};
  }

  Process go_fetch(std::vector<std::string> flags) {
    if (!hooks->request) hooks->request = [this](const auto&) { return Admission{.store = dag}; };
    if (!serving) serving = must(node.serve({.listen = {"/ip4/127.0.0.1/tcp/0"}}));
    flags.insert(flags.begin(), "fetch");
    flags.insert(flags.end(), {must(serving).addresses()[0], root.to_string(), whole_dag});
    return go(flags);
  }

  Event await_event(Event::Kind kind) {
    while (true) {
      Event event = must(must(events.next(60s)));
      if (event.kind == kind) return event;
    }
  }

  std::shared_ptr<Dag> dag = std::make_shared<Dag>();
  Cid root = dag->add_tree(400, leaf_bytes, 8);
  std::vector<Cid> order = walk(*dag, root).cids;
  std::shared_ptr<Dag> fetched = std::make_shared<Dag>();
  Signal<RequestId> paused;
  Signal<std::string> noted;
  std::shared_ptr<Hooks> hooks = std::make_shared<Hooks>();
  Node node = must(Node::open(folder / "repo", {.policy = hooks}));
  Subscription events = must(node.subscribe());
  std::optional<Serving> serving;
};

TEST_F(Steering, WePauseByCancellingAndResumeUnderAFreshIdWithACount) {
  Process server = go({"serve", "-pause-at", "100", car_of(*dag, "a.car")});
  hooks->received = [&](const RequestInfo& info, const BlockInfo& block, auto) {
    if (block.index == 100) paused.give(info.id);
    return Verdict{};
  };
  const Transfer transfer = must(node.start(request_to(server)));
  const std::string first_id = server.await("request")["id"];
  server.await("paused");
  paused.await();

  must(transfer.pause());
  server.await("cancelled");
  EXPECT_EQ(fetched->size(), 100U);
  transfer.resume();

  const nlohmann::json second = server.await("request");
  EXPECT_NE(second["id"], first_id);
  EXPECT_EQ(second["skip"], 100);
  const Outcome outcome = transfer.wait();
  EXPECT_EQ(describe(outcome), "completed");
  EXPECT_EQ(fetched->size(), dag->size());
  EXPECT_LT(outcome.progress.wire_bytes, outcome.progress.bytes * 11 / 10);
}

TEST_F(Steering, GoPausesOurRequestAndOurUpdateResumesIt) {
  Process server = go({"serve", "-pause-at", "50", car_of(*dag, "a.car")});
  hooks->response = [&](const RequestInfo& info, int status, const Extensions& extensions) {
    if (!note_in(extensions).empty()) noted.give(note_in(extensions));
    if (status == 15) paused.give(info.id);
    return Verdict{};
  };
  GetRequest request = request_to(server);
  request.extensions = note("hello");

  const Transfer transfer = must(node.start(request));
  EXPECT_EQ(server.await("request")["note"], "hello");
  server.await("paused");
  node.steer(paused.await(), {.extensions = note("resume")});

  EXPECT_EQ(describe(transfer.wait()), "completed");
  EXPECT_EQ(server.await("update")["note"], "resume");
  EXPECT_EQ(noted.await(), "go got resume");
}

TEST_F(Steering, GoResumesOrCancelsAResponseThatItPaused) {
  for (const std::string command : {"cancel", "resume"}) {
    fetched = std::make_shared<Dag>();
    Process server = go({"serve", "-pause-at", "50", car_of(*dag, "a.car")});
    const Transfer transfer = must(node.start(request_to(server)));
    server.await("paused");
    server.send(command);
    EXPECT_THAT(describe(transfer.wait()),
                HasSubstr(command == "resume" ? "completed" : "the peer cancelled the request"));
    EXPECT_EQ(fetched->size(), command == "resume" ? dag->size() : 50);
  }
}

TEST_F(Steering, WeCancel) {
  Process server = go({"serve", "-pause-at", "50", car_of(*dag, "a.car")});
  const Transfer transfer = must(node.start(request_to(server)));
  server.await("paused");
  transfer.cancel();
  EXPECT_EQ(transfer.wait().status, Outcome::Status::cancelled);
  server.await("cancelled");
}

TEST_F(Steering, WeResumeByAListOfCids) {
  std::string links;
  for (const Cid& cid : std::span(order).subspan(10, 300)) {
    links += fmt::format(R"({}{{"/":"{}"}})", links.empty() ? "" : ",", cid.to_string());
  }
  fetched->copy_from(*dag, std::span(order).subspan(10, 300));
  Process server = go({"serve", car_of(*dag, "a.car")});
  GetRequest request = request_to(server);
  request.extensions["graphsync/do-not-send-cids"] = must(from_dag_json("[" + links + "]"));

  const Outcome outcome = node.get(request);
  EXPECT_EQ(describe(outcome), "completed");
  EXPECT_EQ(fetched->size(), dag->size());
  EXPECT_LT(outcome.progress.wire_bytes, (order.size() - 300) * leaf_bytes);
}

// The count includes the missing links, and once Go has their blocks it no longer fits Go's walk.
TEST_F(Steering, WeResumeByCountWithMissingBlocksInThePrefix) {
  const Cid inner = order[11];
  const Cid leaf = order[5];
  ASSERT_EQ(walk(*dag, inner).cids.size(), 9U);
  Dag holed;
  holed.copy_from(*dag, order);
  holed.remove(inner);
  holed.remove(leaf);
  for (const bool repaired : {false, true}) {
    const auto car = folder / (repaired ? "repaired.car" : "holed.car");
    Node own = must(Node::open(folder / (repaired ? "b" : "c"), {.policy = hooks}));
    hooks->received = [](const RequestInfo&, const BlockInfo& block, auto) {
      return Verdict{block.index == 300 ? Action::end : Action::none};
    };
    Process first = go({"serve", car_of(holed, "a.car")});
    GetRequest request = request_to(first);
    request.destination = {Destination::Kind::car, car};
    ASSERT_EQ(own.get(request).status, Outcome::Status::interrupted);

    hooks->received = nullptr;
    Process second = go({"serve", car_of(repaired ? *dag : holed, "b.car")});
    request.sources = request_to(second).sources;
    const Outcome outcome = own.get(request);

    EXPECT_EQ(second.await("request")["skip"], 300);
    // Otherwise it has waited for a Complete that this peer never sends.
    EXPECT_EQ(must(Transfers(own).find(outcome.transfer)).protocol, Protocol::graphsync);
    EXPECT_EQ(describe(outcome), repaired ? "completed" : "partial");
    std::vector<Cid> expected = repaired ? order : walk(holed, root).cids;
    if (!repaired) std::erase_if(expected, [&](const Cid& cid) { return !holed.has(cid); });
    EXPECT_EQ(must(read_car(as_bytes(read_file(car)))).cids, expected);
  }
}

TEST_F(Steering, WeStartAtAPathThatGoCannotStartAt) {
  Process server = go({"serve", car_of(*dag, "a.car")});
  GetRequest request = request_to(server);
  request.start = {"5/2"};
  request.destination = {Destination::Kind::car, folder / "out.car"};

  EXPECT_EQ(describe(node.get(request)), "completed");
  // The root, the block at 5, and all from 5/2 on. Each block at the top holds 73.
  std::vector<Cid> expected{root, order[1 + (5 * 73)]};
  expected.insert(expected.end(), order.begin() + 1 + (5L * 73) + 1 + (2L * 9), order.end());
  EXPECT_EQ(must(read_car(as_bytes(read_file(folder / "out.car")))).cids, expected);
}

TEST_F(Steering, GoPausesAndResumesUnderTheSameId) {
  // We stop where Go does. Go cannot tell late frames of its first request from its second.
  hooks->queued = [](const RequestInfo& info, const BlockInfo& block) {
    const bool is_first = !info.extensions.contains("graphsync/do-not-send-first-blocks");
    return Verdict{is_first && block.index == 100 ? Action::pause : Action::none};
  };
  Process client = go_fetch({"-pause-at", "100"});
  await_event(Event::Kind::cancelled_by_peer);
  client.await("paused");
  client.send("resume");

  const nlohmann::json done = client.await("done");
  EXPECT_THAT(done["errors"], IsEmpty());
  EXPECT_EQ(done["wire_blocks"], order.size());
}

TEST_F(Steering, WePauseGoExchangeUpdatesAndResume) {
  hooks->queued = [](const RequestInfo&, const BlockInfo& block) {
    return block.index == 60 ? Verdict{Action::pause, note("pay")} : Verdict{};
  };
  hooks->update = [](const RequestInfo&, const Extensions& extensions) {
    return Verdict{Action::resume, note("thanks for " + note_in(extensions))};
  };
  Process client = go_fetch({});
  EXPECT_EQ(client.await("note")["note"], "pay");
  client.await("paused_by_peer");
  client.send("coins");

  EXPECT_EQ(client.await("note")["note"], "thanks for coins");
  const nlohmann::json done = client.await("done");
  EXPECT_THAT(done["errors"], IsEmpty());
  EXPECT_EQ(done["wire_blocks"], order.size());
}

// Go resets a stream that has been quiet for 10 s, by its own clock, so this has to wait.
TEST_F(Steering, OurResponseOutlastsGosReadDeadline) {
  hooks->queued = [](const RequestInfo&, const BlockInfo& block) {
    return Verdict{block.index == 60 ? Action::pause : Action::none};
  };
  Process client = go_fetch({});
  client.await("paused_by_peer");
  Subscription endings = must(node.subscribe());
  while (const auto event = must(endings.next(12s)))
    ASSERT_EQ(event->kind, Event::Kind::block_sent);
  node.steer(await_event(Event::Kind::request_queued).request, {Action::resume});
  EXPECT_EQ(client.await("done")["wire_blocks"], order.size());
}

TEST_F(Steering, EitherSideCancelsGosRequest) {
  hooks->request = [this](const auto&) {
    return Admission{.action = Admission::Action::accept_paused, .store = dag};
  };
  Process cancelling = go_fetch({"-serve"});
  cancelling.await("paused_by_peer");
  cancelling.send("cancel");
  await_event(Event::Kind::cancelled_by_peer);

  Process cancelled = go_fetch({});
  cancelled.await("paused_by_peer");
  node.steer(await_event(Event::Kind::request_queued).request, {Action::end});
  EXPECT_EQ(cancelled.await("done")["status"], 35);
  EXPECT_EQ(await_event(Event::Kind::response_completed).status, 35);
  EXPECT_EQ(Diagnostics(node).totals().incoming, 0U);
}

TEST_F(Steering, GoResumesByCountAlsoWithMissingBlocksInThePrefix) {
  for (const bool holed : {false, true}) {
    if (holed) dag->remove(order[5]);
    Dag prefix;
    prefix.copy_from(*dag, std::span(order).first(300));
    Process client = go_fetch({"-have", car_of(prefix, "have.car"), "-extension",
                               "graphsync/do-not-send-first-blocks", "-value", "300"});
    const nlohmann::json done = client.await("done");
    EXPECT_THAT(done["errors"], IsEmpty());
    EXPECT_EQ(done["missing"].size(), holed ? 1U : 0U);
    EXPECT_EQ(done["blocks"], order.size() - (holed ? 1 : 0));
    EXPECT_EQ(done["wire_blocks"], order.size() - 300);
  }
}

TEST_F(Steering, GoResumesByAListOfCidsAlsoWithMissingBlocksBeforeThem) {
  dag->remove(order[5]);
  Dag held;
  held.copy_from(*dag, std::span(order).subspan(10, 200));
  std::string links;
  for (const Cid& cid : held.cids()) {
    links += fmt::format(R"({}{{"/":"{}"}})", links.empty() ? "" : ",", cid.to_string());
  }
  Process client = go_fetch({"-have", car_of(held, "have.car"), "-extension",
                             "graphsync/do-not-send-cids", "-value", "[" + links + "]"});
  const nlohmann::json done = client.await("done");
  EXPECT_THAT(done["errors"], IsEmpty());
  EXPECT_EQ(done["missing"], nlohmann::json::array({order[5].to_string()}));
  EXPECT_EQ(done["wire_blocks"], order.size() - 201);
}

}  // namespace
}  // namespace dagferry::test
