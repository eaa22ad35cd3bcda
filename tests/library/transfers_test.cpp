// The journal, through the public API.
#include "dagferry/diagnostics.hpp"
#include "dagferry/node.hpp"
#include "repo/db/sqlite_journal.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"
#include "support/hooks.hpp"

namespace dagferry::test {
namespace {

using namespace std::chrono_literals;

class Journal : public testing::Test {
 protected:
  Journal() {
    terms->answer = [this](const auto&, auto) {
      return Validation{.accepted = true, .force_pause = holds, .store = dag};
    };
  }

  GetRequest request(Destination destination) {
    return {.target = {root},
            .sources = serving.addresses(),
            .destination = std::move(destination),
            .voucher = amount(1)};
  }

  void open_client(Limits limits = {}) {
    client = nullptr;
    client = std::make_unique<Node>(must(Node::open(folder / "client", {limits})));
  }

  static std::vector<TransferInfo> listed(const Node& node) {
    std::vector<TransferInfo> all;
    must(Transfers(node).list({},
                              [&all](const TransferInfo& transfer) { all.push_back(transfer); }));
    return all;
  }

  static Event await(Subscription& events, TransferEvent wanted) {
    while (true) {
      Event event = must(must(events.next(60s)));
      if (event.kind == Event::Kind::transfer_changed && event.transfer_event == wanted)
        return event;
    }
  }

  void run_tiny_transfers(std::size_t count) {
    constexpr std::size_t at_once = 500;
    for (std::size_t done = 0; done < count; done += at_once) {
      std::vector<Transfer> transfers;
      while (transfers.size() < at_once)
        transfers.push_back(must(client->start(request({.store = std::make_shared<Dag>()}))));
      for (const Transfer& transfer : transfers) ASSERT_EQ(describe(transfer.wait()), "completed");
    }
  }

  std::uintmax_t journal_bytes(const std::string& repo) {
    return file_size(folder / repo / "journal.db") + file_size(folder / repo / "journal.db-wal");
  }

  TempFolder folder;
  std::shared_ptr<Dag> dag = std::make_shared<Dag>();
  Cid root = dag->add_leaf(1, 100);
  std::atomic<bool> holds = false;
  std::shared_ptr<Terms> terms = std::make_shared<Terms>();
  Node server = must(Node::open(folder / "server", {.validators = {{test_voucher_type, terms}}}));
  Serving serving = must(server.serve({.listen = {"/ip4/127.0.0.1/tcp/0"}}));
  std::unique_ptr<Node> client = std::make_unique<Node>(must(Node::open(folder / "client")));
};

TEST_F(Journal, TenThousandTinyTransfersLeaveNothingOncePruned) {
  run_tiny_transfers(10'000);
  for (const auto& [node, repo] : {std::pair(client.get(), "client"), {&server, "server"}}) {
    EXPECT_EQ(Diagnostics(*node).totals().transfers, 0U);
    EXPECT_GT(journal_bytes(repo), 1U << 20);
    EXPECT_EQ(must(Transfers(*node).prune()), 10'000U);
    EXPECT_LT(journal_bytes(repo), 64U << 10);
    EXPECT_THAT(listed(*node), testing::IsEmpty());
  }
}

TEST_F(Journal, OnlyTheLatestFinishedTransfersAreKept) {
  open_client({.journal_length = 100});
  run_tiny_transfers(1500);
  EXPECT_LT(listed(*client).size(), 1000U);
  EXPECT_GE(listed(*client).size(), 100U);
  const Transfer latest = must(client->start(request({.store = std::make_shared<Dag>()})));
  ASSERT_EQ(describe(latest.wait()), "completed");
  EXPECT_EQ(must(Transfers(*client).find(latest.id())).status, TransferStatus::completed);
}

TEST_F(Journal, ADetachedFetchWaitsForResumeStoredAndThenEnds) {
  holds = true;
  GetRequest wanted = request({Destination::Kind::car, folder / "out.car"});
  wanted.detached = true;
  Subscription served = must(server.subscribe());
  const Transfer transfer = must(client->start(wanted));
  const TransferId theirs = await(served, TransferEvent::accept).transfer;
  open_client();
  EXPECT_EQ(transfer.wait().status, Outcome::Status::interrupted);
  EXPECT_EQ(must(Transfers(*client).find(transfer.id())).waiting_on, WaitingOn::daemon);

  holds = false;
  Subscription events = must(client->subscribe({.transfer = transfer.id()}));
  must(Transfers(*client).resume_stored());
  EXPECT_EQ(await(events, TransferEvent::cleanup_complete).transfer_status,
            TransferStatus::completed);
  EXPECT_EQ(await(served, TransferEvent::cleanup_complete).transfer, theirs);
  EXPECT_THAT(must(read_car(as_bytes(read_file(folder / "out.car")))).cids,
              testing::ElementsAre(root));
}

TEST_F(Journal, APushThatIsStoppedDuringItsCheckLeavesNoRecord) {
  const std::stop_source stop;
  stop.request_stop();
  const PushRequest push{.root = root, .addresses = serving.addresses(), .store = dag};
  EXPECT_EQ(error_of(client->start_push(push, {.stop = stop.get_token()})).code,
            ErrorCode::interrupted);
  EXPECT_THAT(listed(*client), testing::IsEmpty());
}

TEST_F(Journal, ADamagedRecordIsReportedAndHoldsUpNothing) {
  client = nullptr;
  must(must(repo::SqliteJournal::open(posix_file_system(), folder / "client/journal.db"))
           ->write({{"bad", "", {}, {0xFF}}}));
  open_client();
  EXPECT_EQ(describe(client->get(request({}))), "completed");
  std::size_t count = 0;
  EXPECT_THAT(error_of(Transfers(*client).list({}, [&](const auto&) { ++count; })),
              is_error(ErrorCode::corrupt, "transfer bad"));
  EXPECT_EQ(count, 1U);
  EXPECT_EQ(must(Transfers(*client).prune()), 2U);
  EXPECT_THAT(listed(*client), testing::IsEmpty());
}

TEST_F(Journal, CallsForTheWrongRoleAndBadVouchersAreRefused) {
  holds = true;
  Subscription served = must(server.subscribe());
  const Transfer transfer = must(client->start(request({})));
  const TransferId theirs = await(served, TransferEvent::accept).transfer;
  const auto is_invalid = [](const std::string& part) {
    return is_error(ErrorCode::invalid_argument, part);
  };
  EXPECT_THAT(error_of(Transfers(server).send_voucher(theirs, amount(1))),
              is_invalid("only the initiator"));
  EXPECT_THAT(error_of(Transfers(*client).revalidate(transfer.id(), {})),
              is_invalid("only the responder"));
  EXPECT_THAT(error_of(Transfers(*client).send_voucher(transfer.id(), {"type", {0xF6}})),
              is_invalid("other than null"));
  EXPECT_THAT(
      error_of(Transfers(*client).send_voucher(transfer.id(), {std::string(9000, 't'), {1}})),
      is_invalid("8.0 KiB"));
  must(Transfers(server).revalidate(theirs, {.accepted = true}));
  EXPECT_EQ(describe(transfer.wait()), "completed");
}

}  // namespace
}  // namespace dagferry::test
