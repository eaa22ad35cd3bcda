// The gateway client on its own, as a fetch sees it through fetch::Source.
#include <deque>

#include "proto/gateway/client.hpp"
#include "support/check.hpp"
#include "support/simulated_gateway.hpp"

namespace dagferry::test::gateway_client {
namespace {

using How = fetch::Ended::How;
using Reply = SimulatedGateway::Reply;
using Asked = SimulatedGateway::Request;
using testing::ElementsAre;
using testing::IsEmpty;

const std::string url = "http://gateway.test";
constexpr std::string_view boxo_timeout = "\n\n[Gateway Error: Response truncated]";

// Polls a source, and keeps its events.
struct Consumer final : Endpoint {
  explicit Consumer(Simulation& simulation)
      : http(simulation, *this),
        source(must(gateway::open_source(http, simulation.job_queue(*this), {url, "secret"}))) {
    source->wake = [this] { is_awake = true; };
  }

  void settle(Instant now) override {
    if (!std::exchange(is_awake, false)) return;
    while (auto event = source->poll(now)) {
      if (auto* blocks = std::get_if<fetch::Blocks>(&*event)) {
        for (const fetch::Entry& entry : blocks->entries) cids.push_back(entry.block->cid());
        wire_bytes += blocks->wire_bytes;
        if (holds_blocks) held.push_back(std::move(*blocks));
      }
      if (const auto* end = std::get_if<fetch::Ended>(&*event)) ends[end->request] = *end;
      if (const auto* failure = std::get_if<fetch::Failed>(&*event)) failed = *failure;
    }
  }
  void handle_timeout(Instant /*now*/) override { is_awake = true; }
  [[nodiscard]] Instant poll_timeout() const override { return source->poll_timeout(); }

  SimulatedHttp http;
  std::unique_ptr<fetch::Source> source;
  bool is_awake = false;
  bool holds_blocks = false;
  std::vector<fetch::Blocks> held;
  std::vector<Cid> cids;
  std::size_t wire_bytes = 0;
  std::map<fetch::RequestId, fetch::Ended> ends;
  std::optional<fetch::Failed> failed;
};

class GatewayClient : public testing::Test {
 protected:
  GatewayClient() {
    user.http.gateways[url] = &server;
    reconnect();
  }

  void act(const std::function<void()>& input) {
    user.is_awake = true;
    simulation.act(user, input);
  }

  void reconnect() {
    user.failed.reset();
    user.cids.clear();
    act([&] { source.connect(simulation.now()); });
  }

  fetch::RequestId ask(const Cid& cid, decltype(fetch::Request::shape) shape = fetch::OneBlock()) {
    act([&] { source.request({++last_id, cid, shape}, simulation.now()); });
    return last_id;
  }

  // Nothing if the source failed.
  std::optional<How> await(fetch::RequestId id) {
    EXPECT_TRUE(simulation.run_until([&] { return user.ends.contains(id) || user.failed; }));
    return user.ends.contains(id) ? std::optional(user.ends.at(id).how) : std::nullopt;
  }

  std::optional<How> get_block(const Cid& cid) { return await(ask(cid)); }
  std::optional<How> get_subtree(const Cid& cid) { return await(ask(cid, fetch::Subtree())); }

  // Keeps the source's window full, and asks again for what is dropped, as a scheduler does.
  void get_many(std::size_t count) {
    std::deque<Cid> wanted;
    for (std::size_t seed = 0; seed < count; ++seed) wanted.push_back(dag.add_leaf(seed, 100));
    std::map<fetch::RequestId, Cid> open;
    user.ends.clear();
    while (!wanted.empty() || !open.empty()) {
      for (; !wanted.empty() && open.size() < source.capabilities().in_flight_max;
           wanted.pop_front())
        open.emplace(ask(wanted.front()), wanted.front());
      ASSERT_TRUE(simulation.run_until([&] { return !user.ends.empty() || user.failed; }));
      ASSERT_FALSE(user.failed) << user.failed->error;
      for (const auto& [id, end] : std::exchange(user.ends, {})) {
        if (end.how == How::dropped) wanted.push_back(open.at(id));
        open.erase(id);
      }
    }
  }

  void answer_all(const Reply& fixed) {
    server.fault = [fixed](const Asked&, Reply& reply) { reply = fixed; };
  }

  void answer_for(const Cid& cid, const Reply& fixed) {
    server.fault = [cid, fixed](const Asked& asked, Reply& reply) {
      if (asked.root == cid) reply = fixed;
    };
  }

  [[nodiscard]] std::size_t requests_for(const Cid& cid) const {
    return std::ranges::count(server.requests, cid, &Asked::root);
  }

  Dag dag;
  Cid root = dag.add_tree(40, 1000, 4);
  std::vector<Cid> all = walk(dag, root).cids;
  Cid leaf = all.back();
  SimulatedGateway server{dag};
  Simulation simulation;
  Consumer& user = simulation.add<Consumer>();
  fetch::Source& source = *user.source;
  fetch::RequestId last_id = 0;
};

TEST_F(GatewayClient, ASubtreeIsOneCarInPiecesOfAnySize) {
  for (const std::size_t piece_bytes : {3, 700, 1 << 20}) {
    server.piece_bytes_max = piece_bytes;
    user.cids.clear();
    EXPECT_EQ(get_subtree(root), How::finished);
    EXPECT_EQ(user.cids, all);
  }
  EXPECT_EQ(server.requests.size(), 3U);
  EXPECT_EQ(server.requests.front().token, "secret");
  EXPECT_EQ(user.wire_bytes, 3 * Reply::car(dag, root, all).body.size());
  EXPECT_EQ(source.activity().link.received_bytes, user.wire_bytes);
  EXPECT_FALSE(source.activity().data_is_due);
}

TEST_F(GatewayClient, ThousandsOfTinyBlocksInOnePieceAllArrive) {
  const Cid wide = dag.add_tree(5000, 8, 500, 1);
  server.piece_bytes_max = 1 << 30;
  EXPECT_EQ(get_subtree(wide), How::finished);
  EXPECT_EQ(user.cids, first_occurrences(walk(dag, wide).cids));
}

TEST_F(GatewayClient, ItsNameHasNoPassword) {
  const auto open = [&](const std::string& given) {
    return gateway::open_source(user.http, {}, {given});
  };
  EXPECT_EQ(must(open("https://me:hunter2@example.test:8443/a"))->name(),
            "https://example.test:8443/a");
  EXPECT_EQ(source.name(), url);
  for (const char* bad : {"http://me:hunter2@example.test:port", "ftp://me:hunter2@example.test"}) {
    const Error error = error_of(open(bad));
    EXPECT_EQ(error.code, ErrorCode::invalid_argument);
    EXPECT_FALSE(error.message.contains("hunter2"));
  }
}

TEST_F(GatewayClient, ACarBreaksOffAtAMissingBlockWhichIsThenLacking) {
  dag.remove(all[10]);
  EXPECT_EQ(get_subtree(root), How::dropped);
  EXPECT_EQ(user.cids, std::vector(all.begin(), all.begin() + 10));
  EXPECT_EQ(get_subtree(all[10]), How::dont_have);
  answer_all(Reply::car(dag, root, {}));
  EXPECT_EQ(get_subtree(root), How::dont_have);
}

TEST_F(GatewayClient, WithoutCarsItAsksForRawBlocks) {
  server.fault = [](const Asked& asked, Reply& reply) {
    if (asked.is_car) reply = Reply::text(406);
  };
  EXPECT_EQ(get_subtree(root), How::finished);
  EXPECT_FALSE(source.capabilities().subtrees);
  EXPECT_EQ(get_block(leaf), How::finished);
  EXPECT_THAT(user.cids, ElementsAre(root, leaf));
  EXPECT_EQ(server.requests.size(), 3U);
}

TEST_F(GatewayClient, WithoutRawBlocksItAsksForCars) {
  server.fault = [](const Asked& asked, Reply& reply) {
    if (!asked.is_car) reply = Reply::text(400);
  };
  EXPECT_EQ(get_block(root), How::finished);
  EXPECT_EQ(get_block(leaf), How::finished);
  EXPECT_TRUE(source.capabilities().subtrees);
  EXPECT_THAT(user.cids, ElementsAre(root, leaf));
  EXPECT_EQ(server.requests.size(), 3U);
}

TEST_F(GatewayClient, AnUnorderedCarEndsItsUseOfSubtrees) {
  answer_all(Reply::car(dag, root, std::vector(all.rbegin(), all.rend())));
  EXPECT_EQ(get_subtree(root), How::dropped);
  EXPECT_FALSE(source.capabilities().subtrees);
  EXPECT_THAT(user.cids, IsEmpty());
}

TEST_F(GatewayClient, ABadAnswerFailsTheSourceWithItsCause) {
  Reply flipped = Reply::car(dag, root, {&root, 1});
  Reply cut = flipped;
  flipped.body.back() ^= 1U;
  cut.body.pop_back();
  const Reply page{{200, "text/html"}, to_bytes(as_bytes("<html>"))};
  for (const auto& [reply, code, words, is_retryable] :
       std::vector<std::tuple<Reply, ErrorCode, std::string, bool>>{
           {flipped, ErrorCode::corrupt, "does not match", false},
           {cut, ErrorCode::disconnected, "truncated", true},
           {{.end = Reply::End::broken}, ErrorCode::disconnected, "reset", true},
           {page, ErrorCode::protocol, "not a trustless gateway", false},
           {Reply::text(403, "\x1b[2Jno"), ErrorCode::rejected, "403: \\x1b[2Jno", false},
           {Reply::text(408), ErrorCode::busy, "408", true}}) {
    reconnect();
    answer_all(reply);
    ASSERT_EQ(get_subtree(root), std::nullopt) << words;
    EXPECT_THAT(user.failed->error, is_error(code, words));
    EXPECT_EQ(user.failed->is_retryable, is_retryable) << words;
    EXPECT_THAT(user.cids, IsEmpty());
  }
}

TEST_F(GatewayClient, ARawBlockThatIsWrongOrEndlessIsCorrupt) {
  for (const std::size_t size : {1000, 6 << 20}) {
    reconnect();
    answer_all({{200, "application/vnd.ipld.raw"},
                Bytes(size, 'a'),
                size == 1000 ? Reply::End::whole : Reply::End::frozen});
    ASSERT_EQ(get_block(leaf), std::nullopt);
    EXPECT_THAT(user.failed->error, is_error(ErrorCode::corrupt, leaf.to_string()));
  }
}

TEST_F(GatewayClient, ItStopsReadingWhileItsBlocksAreUnused) {
  const Cid large = dag.add_tree(64, 256 << 10, 8, 1);
  user.holds_blocks = true;
  const fetch::RequestId id = ask(large, fetch::Subtree());
  simulation.run_for(1min);
  EXPECT_LT(source.activity().link.received_bytes, 10U << 20);
  EXPECT_EQ(source.activity().held_back_by, WaitingOn::disk);
  EXPECT_EQ(server.open(), 1U);

  user.holds_blocks = false;
  act([&] { user.held.clear(); });
  EXPECT_EQ(await(id), How::finished);
  EXPECT_EQ(user.cids, walk(dag, large).cids);
}

TEST_F(GatewayClient, CancellingAndDisconnectingCloseResponsesAndSayNoMore) {
  server.fault = [](const Asked&, Reply& reply) { reply.end = Reply::End::frozen; };
  user.disk_delay = 1s;
  const fetch::RequestId first = ask(root, fetch::Subtree());
  ask(root, fetch::Subtree());
  simulation.run_for(100ms);
  EXPECT_TRUE(source.activity().data_is_due);
  act([&] { source.cancel(first, simulation.now()); });
  EXPECT_EQ(server.open(), 1U);
  act([&] { source.disconnect(std::nullopt, simulation.now()); });
  EXPECT_EQ(server.open(), 0U);
  simulation.run_for(1min);
  EXPECT_THAT(user.cids, IsEmpty());
  EXPECT_THAT(user.ends, IsEmpty());
}

TEST_F(GatewayClient, AServerErrorForOneBlockMeansThatItIsLacking) {
  EXPECT_EQ(get_block(root), How::finished);
  for (const int status : {500, 502, 504}) {
    server.requests.clear();
    answer_for(leaf, Reply::text(status, "no luck"));
    ASSERT_EQ(get_subtree(leaf), How::dont_have);
    EXPECT_THAT(must(user.ends.at(last_id).why_missing),
                is_error(ErrorCode::not_found, fmt::format("{}: no luck", status)));
    EXPECT_EQ(requests_for(leaf), 5U);
    EXPECT_EQ(requests_for(root), 5U);
  }
  EXPECT_THAT(user.cids, ElementsAre(root));
}

TEST_F(GatewayClient, ASlowTimeoutIsNotWaitedForTwice) {
  Reply timeout = Reply::text(504);
  timeout.delay = 30s;
  answer_for(leaf, timeout);
  EXPECT_EQ(get_block(leaf), How::dont_have);
  EXPECT_EQ(requests_for(leaf), 1U);
  EXPECT_EQ(server.requests.back().root.to_string(), "bafkqaaa");
  EXPECT_EQ(source.activity().link.heartbeats, 1U);
}

TEST_F(GatewayClient, APassingServerErrorLosesNoBlock) {
  server.fault = [&](const Asked& asked, Reply& reply) {
    if (asked.root == leaf && requests_for(leaf) <= 3) reply = Reply::text(500);
  };
  EXPECT_EQ(get_block(leaf), How::finished);
  EXPECT_THAT(user.cids, ElementsAre(leaf));
}

TEST_F(GatewayClient, AServerErrorForASubtreeSaysNothingOfItsRoot) {
  server.fault = [](const Asked& asked, Reply& reply) {
    if (!asked.is_subtree) return;
    reply = Reply::text(504);
    reply.delay = 30s;
  };
  EXPECT_EQ(get_subtree(root), How::finished);
  EXPECT_THAT(user.cids, ElementsAre(root));
}

TEST_F(GatewayClient, AGatewayThatFailsAsAWholeMayBeRetried) {
  EXPECT_EQ(get_block(root), How::finished);
  server.fault = [](const Asked& asked, Reply& reply) {
    if (!ipld::is_identity(asked.root)) reply = Reply::text(500, "the disk is gone", 7s);
  };
  for (int attempt = 0; attempt < 3; ++attempt) {
    ASSERT_EQ(get_block(leaf), std::nullopt);
    EXPECT_THAT(user.failed->error, is_error(ErrorCode::peer_failed, "500: the disk is gone"));
    EXPECT_TRUE(user.failed->is_retryable);
    EXPECT_EQ(user.failed->retry_after, 7s);
    reconnect();
  }
  server.fault = nullptr;
  EXPECT_EQ(get_block(leaf), How::finished);
}

TEST_F(GatewayClient, ItFindsHowManyRequestsAGatewayTakesAndLaterTriesMore) {
  server.open_max = 2;
  server.fault = [](const Asked&, Reply& reply) { reply.delay = 100ms; };
  get_many(40);
  EXPECT_EQ(user.cids.size(), 40U);
  EXPECT_EQ(source.capabilities().in_flight_max, 2U);
  EXPECT_EQ(server.refused, 6U);

  server.open_max = SIZE_MAX;
  get_many(2000);
  EXPECT_EQ(source.capabilities().in_flight_max, 8U);
}

TEST_F(GatewayClient, NoRequestStartsDuringRetryAfter) {
  server.open_max = 2;
  server.retry_after = 3s;
  server.fault = [](const Asked&, Reply& reply) { reply.delay = 100ms; };
  get_many(20);
  EXPECT_EQ(user.cids.size(), 20U);
  EXPECT_GE(server.requests.at(8).at - server.requests.at(7).at, 3s);
}

TEST_F(GatewayClient, ALongOrLoneRefusalFailsTheSourceWithItsWait) {
  server.open_max = 1;
  server.retry_after = 1h;
  server.fault = [](const Asked&, Reply& reply) { reply.delay = 1s; };
  ask(root);
  ASSERT_EQ(get_block(leaf), std::nullopt);
  EXPECT_EQ(user.failed->retry_after, 1h);

  reconnect();
  server.open_max = 0;
  server.retry_after = 2s;
  ASSERT_EQ(get_block(leaf), std::nullopt);
  EXPECT_THAT(user.failed->error, is_error(ErrorCode::busy, "429: too many requests"));
  EXPECT_TRUE(user.failed->is_retryable);
  EXPECT_EQ(user.failed->retry_after, 2s);
}

TEST_F(GatewayClient, GoneComesWithTheGatewaysWords) {
  answer_all(Reply::text(410, "over the size cap\n"));
  ASSERT_EQ(get_subtree(root), How::dont_have);
  EXPECT_EQ(must(user.ends.at(last_id).why_missing).message,
            url + ": it answered with HTTP status 410: over the size cap");
}

TEST_F(GatewayClient, TextAfterACarIsABreak) {
  const Reply ten = Reply::car(dag, root, std::span(all).first(10));
  const Reply eleven = Reply::car(dag, root, std::span(all).first(11));
  server.piece_bytes_max = 20;
  // After a whole block, and so near the end of one that the text fills it.
  for (const auto& [size, text] : std::vector<std::pair<std::size_t, std::string_view>>{
           {ten.body.size(), boxo_timeout},
           {ten.body.size(), "\ncontext deadline exceeded\n"},
           {eleven.body.size() - 5, boxo_timeout}}) {
    for (const Reply::End end : {Reply::End::whole, Reply::End::broken}) {
      Reply reply = eleven;
      reply.body.resize(size);
      append(reply.body, as_bytes(text));
      reply.end = end;
      answer_all(reply);
      user.cids.clear();
      ASSERT_EQ(get_subtree(root), How::dropped) << text;
      EXPECT_EQ(user.cids, std::vector(all.begin(), all.begin() + 10));
    }
  }
}

TEST_F(GatewayClient, TextInPlaceOfTheRootMeansThatItIsLacking) {
  Reply reply = Reply::car(dag, leaf, {});
  append(reply.body, as_bytes(boxo_timeout));
  server.fault = [&](const Asked& asked, Reply& given) {
    if (asked.root == leaf) given = asked.is_car ? reply : Reply::text(504);
  };
  EXPECT_EQ(get_subtree(leaf), How::dont_have);
}

TEST_F(GatewayClient, ACarThatIsCutBeforeItsRootIsCheckedByAskingForTheRoot) {
  for (const std::size_t size : {0, 70}) {
    server.fault = [&](const Asked& asked, Reply& reply) {
      if (asked.is_subtree) {
        reply.body.resize(size);
        reply.end = Reply::End::broken;
      } else if (asked.root == leaf) {
        reply = Reply::text(504);
      }
    };
    EXPECT_EQ(get_subtree(root), How::finished);
    EXPECT_EQ(get_subtree(leaf), How::dont_have);
  }
  EXPECT_THAT(user.cids, ElementsAre(root, root));
}

TEST_F(GatewayClient, ACorruptBlockOfTextIsNoBreak) {
  const Cid text = dag.add(to_bytes(as_bytes("the last line of a text file\n")));
  Reply reply = Reply::car(dag, root, std::vector{root, text});
  reply.body.back() = '!';
  answer_all(reply);
  ASSERT_EQ(get_subtree(root), std::nullopt);
  EXPECT_EQ(user.failed->error.code, ErrorCode::corrupt);
  EXPECT_THAT(user.cids, ElementsAre(root));
}

}  // namespace
}  // namespace dagferry::test::gateway_client
