// The public API, between real nodes on loopback.
#include "dagferry/node.hpp"

#include <unistd.h>

#include <latch>

#include "base/os/file_system.hpp"
#include "dagferry/diagnostics.hpp"
#include "node/core.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"
#include "support/hooks.hpp"
#include "unixfs/node.hpp"

namespace dagferry::test {
namespace {

using namespace std::chrono_literals;
using Action = Verdict::Action;
using Kind = Event::Kind;
using testing::HasSubstr;
using testing::IsEmpty;

class Nodes : public testing::Test {
 protected:
  GetRequest request(Destination destination = {}) {
    return {
        .target = {root}, .sources = serving.addresses(), .destination = std::move(destination)};
  }

  // Stops after the load with this index, and opens the repo anew.
  void interrupt(const GetRequest& wanted, std::uint64_t index) {
    client_hooks->received = [index](const RequestInfo&, const BlockInfo& block, auto) {
      return Verdict{block.index == index ? Action::end : Action::none};
    };
    ASSERT_EQ(client->get(wanted).status, Outcome::Status::interrupted);
    client_hooks->received = [this](const auto&, const BlockInfo& block, auto) {
      ++(block.wire_bytes > 0 ? fetched_blocks : local_blocks);
      return Verdict{};
    };
    client = nullptr;
    client = open_client();
  }

  std::unique_ptr<Node> open_client() {
    return std::make_unique<Node>(must(Node::open(folder / "client", {.policy = client_hooks})));
  }

  std::filesystem::path staged() {
    for (const auto& entry : std::filesystem::directory_iterator(folder / "")) {
      if (entry.path().extension() == ".part") return entry.path();
    }
    return {};
  }

  std::vector<Cid> cids_in(std::string_view name) {
    return must(read_car(as_bytes(read_file(folder / name)))).cids;
  }

  static Event await(Subscription& events, Kind kind) {
    while (true) {
      Event event = must(must(events.next(60s)));
      if (event.kind == kind) return event;
    }
  }

  static std::shared_ptr<Hooks> serving_from(const std::shared_ptr<Dag>& dag) {
    auto hooks = std::make_shared<Hooks>();
    hooks->request = [dag](const auto&) { return Admission{.store = dag}; };
    return hooks;
  }

  TempFolder folder;
  std::shared_ptr<Dag> dag = std::make_shared<Dag>();
  Cid root = dag->add_tree(1000, 1000, 10);
  std::vector<Cid> order = walk(*dag, root).cids;
  std::size_t fetched_blocks = 0;
  std::size_t local_blocks = 0;
  std::shared_ptr<Hooks> server_hooks = serving_from(dag);
  std::shared_ptr<Hooks> client_hooks = std::make_shared<Hooks>();
  Node server = must(Node::open(folder / "server", {.policy = server_hooks}));
  Serving serving = must(server.serve({.listen = {"/ip4/127.0.0.1/tcp/0"}}));
  std::unique_ptr<Node> client = open_client();
};

TEST_F(Nodes, ACarContinuesFromItsStoredCursorWithoutReplayingAnything) {
  const GetRequest wanted = request({Destination::Kind::car, folder / "out.car"});
  interrupt(wanted, 1000);
  const Outcome outcome = client->get(wanted);
  EXPECT_EQ(describe(outcome), "completed");
  EXPECT_EQ(outcome.progress.blocks, order.size());
  EXPECT_EQ(fetched_blocks, order.size() - 1000);
  EXPECT_EQ(local_blocks, 0U);
  EXPECT_EQ(cids_in("out.car"), order);
}

TEST_F(Nodes, ACarHasEachBlockOnceAlsoIfItRepeatsAcrossTheCursor) {
  const Cid tree = root;
  root = dag->add(ipld::Value(
      ipld::List{ipld::Value(tree), ipld::Value(dag->add_leaf(1, 9)), ipld::Value(order[2])}));
  const GetRequest wanted = request({Destination::Kind::car, folder / "out.car"});
  interrupt(wanted, 500);
  EXPECT_EQ(client->get(wanted).progress.blocks, order.size() + 2);
  EXPECT_EQ(cids_in("out.car"), first_occurrences(walk(*dag, root).cids));
}

TEST_F(Nodes, ACarThatWasChangedMeanwhileIsMendedWithOnlyWhatIsNeeded) {
  const GetRequest wanted = request({Destination::Kind::car, folder / "out.car"});
  interrupt(wanted, 1000);
  must(must(posix_file_system().open(staged(), O_WRONLY)).write_at(300'000, as_bytes("!")));
  EXPECT_EQ(describe(client->get(wanted)), "completed");
  EXPECT_EQ(fetched_blocks, order.size() - 1000 + 1);
  EXPECT_EQ(cids_in("out.car"), order);
  EXPECT_EQ(staged(), "");
}

TEST_F(Nodes, ACarThatWasCutOrRemovedMeanwhileIsFetchedAsNeeded) {
  for (const bool removed : {false, true}) {
    const GetRequest wanted = request({Destination::Kind::car, folder / "out.car"});
    interrupt(wanted, 1000);
    if (removed) {
      std::filesystem::remove(staged());
    } else {
      std::filesystem::resize_file(staged(), 400'000);
    }
    EXPECT_EQ(describe(client->get(wanted)), "completed");
    EXPECT_EQ(cids_in("out.car"), order);
    std::filesystem::remove(folder / "out.car");
  }
}

TEST_F(Nodes, BlocksInTheRepoContinueTooAndCanBeExported) {
  interrupt(request(), 700);
  EXPECT_EQ(describe(client->get(request())), "completed");
  EXPECT_EQ(local_blocks, 0U);
  EXPECT_EQ(describe(client->get({{root}, {}, {Destination::Kind::car, folder / "out.car"}})),
            "completed");
  EXPECT_EQ(cids_in("out.car"), order);
}

TEST_F(Nodes, AStartPointLeavesOutWhatComesBefore) {
  GetRequest wanted = request({Destination::Kind::car, folder / "out.car"});
  wanted.start = {"/9/9/"};
  EXPECT_EQ(describe(client->get(wanted)), "completed");
  std::vector<Cid> expected{root, order[order.size() - 111]};
  expected.insert(expected.end(), order.end() - 11, order.end());
  EXPECT_EQ(cids_in("out.car"), expected);
}

TEST_F(Nodes, PauseAndResumeAreSeenInEventsAndDiagnosticsOnBothSides) {
  server_hooks->queued = [](const auto&, const BlockInfo& block) {
    return Verdict{block.index == 500 ? Action::pause : Action::none};
  };
  std::latch arrived(1);
  client_hooks->received = [&](const auto&, const BlockInfo& block, auto) {
    if (block.index == 500) arrived.count_down();
    return Verdict{};
  };
  Subscription served = must(server.subscribe({.peer = must(client->peer_id())}));
  const Transfer transfer = must(client->start(request()));
  arrived.wait();
  must(transfer.pause());
  EXPECT_EQ(transfer.progress().blocks, 500U);

  const PeerStats stats = must(Diagnostics(server).peer(must(client->peer_id())));
  ASSERT_EQ(stats.incoming.size(), 1U);
  EXPECT_EQ(stats.incoming[0].state, RequestState::paused);
  EXPECT_EQ(stats.incoming[0].loads, 500U);
  EXPECT_EQ(must(Diagnostics(*client).peer(must(server.peer_id()))).outgoing.at(0).request.id,
            transfer.request_id());
  EXPECT_THAT(Diagnostics(server).check(), IsEmpty());

  server.steer(stats.incoming[0].request.id, {Action::resume});
  transfer.resume();
  EXPECT_EQ(describe(transfer.wait()), "completed");
  EXPECT_EQ(await(served, Kind::response_completed).status, 20);
  EXPECT_EQ(Diagnostics(server).totals().reserved_bytes, 0U);
}

TEST_F(Nodes, ADecisionComesLaterFromAnotherThread) {
  server_hooks->request = [](const auto&) { return std::nullopt; };
  Subscription served = must(server.subscribe());
  const Transfer transfer = must(client->start(request()));
  server.decide(await(served, Kind::request_queued).request, {.store = dag});
  EXPECT_EQ(describe(transfer.wait()), "completed");
}

TEST_F(Nodes, ManyFetchesShareOneConnectionAndOutliveTheirNode) {
  std::vector<Transfer> transfers;
  transfers.reserve(40);
  for (int count = 0; count < 40; ++count) {
    transfers.push_back(must(client->start(request({.store = std::make_shared<Dag>()}))));
  }
  EXPECT_EQ(describe(transfers[0].wait()), "completed");
  EXPECT_EQ(Diagnostics(server).totals().peers, 1U);
  client = nullptr;
  for (const Transfer& transfer : transfers) {
    transfer.resume();
    EXPECT_TRUE(transfer.pause());
    EXPECT_THAT(describe(transfer.wait()), testing::AnyOf("completed", HasSubstr("interrupted")));
  }
}

TEST_F(Nodes, CancelEndsAFetchWhoseStreamNobodyReads) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  const Transfer transfer =
      must(client->start(request({.kind = Destination::Kind::car, .descriptor = writer.get()})));
  char first = 0;
  ASSERT_EQ(::read(reader.get(), &first, 1), 1);
  transfer.cancel();
  EXPECT_EQ(transfer.wait().status, Outcome::Status::cancelled);
}

TEST_F(Nodes, AStoresErrorEndsTheFetchAndAnInvalidRequestNeverStarts) {
  struct Broken final : Dag {
    Result<void> put(const Cid& /*cid*/, ByteView /*data*/) override {
      return fail(ErrorCode::io, "no ink");
    }
  };
  EXPECT_EQ(describe(client->get(request({.store = std::make_shared<Broken>()}))),
            "failed (io): no ink");
  GetRequest reserved = request();
  reserved.extensions["dagferry/pause/1"] = {0xF5};
  EXPECT_THAT(error_of(client->start(reserved)),
              is_error(ErrorCode::invalid_argument, "is reserved"));
  EXPECT_EQ(error_of(client->start({})).code, ErrorCode::invalid_argument);
}

TEST_F(Nodes, ListingAFolderThatRepeatsItsShardsEnds) {
  Dag shards;
  Cid top;
  const std::array<std::string_view, 8> slots{"00", "01", "02", "03", "04", "05", "06", "07"};
  for (int level = 0; level < 8; ++level) {
    const Bytes taken(level == 0 ? 0 : 1, 0xFF);
    const Bytes data = unixfs::encode(
        {.type = unixfs::Type::shard, .content = taken, .hash_type = 0x22, .fanout = 256});
    ipld::dag_pb::Node node{.data = data};
    if (level > 0) {
      for (const std::string_view slot : slots) node.links.push_back({top, slot, 1});
    }
    top = shards.add(ipld::dag_pb::encode(node), ipld::codec::dag_pb);
  }
  shards.write_car(folder / "shards.car", top);
  must(client->add({.path = folder / "shards.car"}));
  const auto no_entry = [](const Entry& entry) { ADD_FAILURE() << entry.name; };
  must(client->list({top}, no_entry));
  EXPECT_THAT(error_of(client->list_remote({.target = {top}}, no_entry)),
              is_error(ErrorCode::limit, "repeats its shards"));
}

TEST_F(Nodes, AServeThatCannotRememberItsPortLeavesNoneOpen) {
  must(detail::Core::of(*client).repo().catalog_database().lock()->execute(
      "CREATE TRIGGER refuse BEFORE INSERT ON settings WHEN CAST(NEW.name AS TEXT) = 'port' "
      "BEGIN SELECT RAISE(ABORT, 'refused'); END"));
  EXPECT_THAT(error_of(client->serve({})), is_error(ErrorCode::io, "refused"));
  EXPECT_THAT(must(detail::Core::of(*client).network())->call([](auto& parts, Instant) {
    return parts.identify.listen_addresses();
  }),
              IsEmpty());
}

}  // namespace
}  // namespace dagferry::test
