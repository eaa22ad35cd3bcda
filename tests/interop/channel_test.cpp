// Data-transfer with go-data-transfer at the other end, in each role and direction.
#include <condition_variable>

#include "dagferry/diagnostics.hpp"
#include "dagferry/node.hpp"
#include "interop/go_peer.hpp"
#include "support/dag.hpp"
#include "support/hooks.hpp"

namespace dagferry::test {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;
using Occasion = Validator::Occasion;
using Step = TransferEvent;

constexpr std::size_t mebibyte = 1 << 20;
// Past the sender's first turn, so that blocks have arrived.
constexpr std::size_t held_read = 160;

// A source that stops at one read until it is released.
class HeldDag final : public Dag {
 public:
  Result<std::optional<Bytes>> get(const Cid& cid) override {
    std::unique_lock lock(mutex_);
    if (++reads_ == hold_at_) {
      changed_.notify_all();
      changed_.wait(lock, [this] { return hold_at_ == 0; });
    }
    return Dag::get(cid);
  }

  void hold_at(std::size_t read) {
    const std::scoped_lock lock(mutex_);
    reads_ = 0;
    hold_at_ = read;
    changed_.notify_all();
  }

  bool await_holding() {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, 60s, [this] { return reads_ >= hold_at_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t reads_ = 0;
  std::size_t hold_at_ = 0;
};

struct Roles {
  bool we_initiate;
  bool is_pull;
};

class GoChannels : public WithGoPeer, public testing::WithParamInterface<Roles> {
 protected:
  void TearDown() override {
    dag->hold_at(0);
    if (!HasFailure()) return;
    for (const TimelineEntry& entry : transfers.find(id).value_or(TransferInfo()).timeline) {
      std::cerr << "ours: " << to_string(entry.event) << ' ' << entry.message << '\n';
    }
    for (const Json& event : go_events) std::cerr << "Go: " << event << '\n';
  }

  static bool we_initiate() { return GetParam().we_initiate; }
  static bool we_send() { return GetParam().we_initiate != GetParam().is_pull; }

  // Whichever side responds answers so.
  void set_terms(const Validation& validation) {
    terms->answer = [this, validation](const TransferInfo& transfer, Occasion) {
      Validation answer = validation;
      answer.store = we_send() ? std::shared_ptr<Dag>(dag) : received;
      // Later terms come from the test.
      if (transfer.status != TransferStatus::requested) {
        answer.data_limit = transfer.data_limit;
        answer.requires_finalization = transfer.requires_finalization;
      }
      return answer;
    };
    go_terms = as_json(validation);
  }

  static Json as_json(const Validation& validation) {
    Json json{{"Reject", !validation.accepted},
              {"Limit", validation.data_limit},
              {"Finalize", validation.requires_finalization}};
    if (validation.result) json["Result"] = amount_in(*validation.result);
    return json;
  }

  // With `held`, the sender stops part of the way, until release().
  void open(bool held = false, std::vector<std::string> flags = {}) {
    if (!terms->answer) set_terms({.accepted = true});
    flags.insert(flags.begin(),
                 {"channel", "-voucher-type", test_voucher_type, "-terms", go_terms.dump()});
    if (held && !we_send()) flags.insert(flags.end(), {"-hold-at", std::to_string(held_read)});
    if (!we_send()) {
      dag->write_car(folder / "source.car", root);
      flags.push_back(folder / "source.car");
    }
    flags.insert(flags.begin(), go_program());
    peer = std::make_unique<Process>(flags);
    const std::string address = peer->await("ready")["addresses"][0];
    // Our own push first walks the DAG, which reads each block once.
    if (held && we_send()) dag->hold_at(held_read + (we_initiate() ? dag->size() : 0));

    if (!we_initiate()) {
      tell({{"Do", GetParam().is_pull ? "pull" : "push"},
            {"Address", serving.addresses()[0]},
            {"Root", root.to_string()},
            {"Voucher", 1}});
    } else if (GetParam().is_pull) {
      must(node.start({.target = {root},
                       .sources = {address},
                       .destination = {.store = received},
                       .voucher = amount(1),
                       .monitor = monitor}));
    } else {
      must(node.start_push({.root = root,
                            .addresses = {address},
                            .store = dag,
                            .voucher = amount(1),
                            .monitor = monitor}));
    }
    if (!held) return;
    if (we_send()) {
      ASSERT_TRUE(dag->await_holding());
    } else {
      theirs("holding");
    }
    ours(Step::transfer_initiated);
    theirs("TransferInitiated");
    // Go fails a channel that is paused before its acceptance arrives.
    theirs("Accept");
  }

  void tell(const Json& command) { peer->send(command.dump()); }
  void release() {
    dag->hold_at(0);
    tell({{"Do", "release"}});
  }

  // Each waits for an event of that kind that no earlier call has taken.
  Event ours(Step step) {
    while (true) {
      const auto found = std::ranges::find(our_events, step, &Event::transfer_event);
      if (found != our_events.end()) {
        Event event = *found;
        our_events.erase(found);
        return event;
      }
      if (!take_event(60s))
        throw std::runtime_error("we never got to " + std::string(to_string(step)));
    }
  }

  bool take_event(std::chrono::milliseconds wait) {
    const std::optional<Event> event = must(events.next(wait));
    if (event && event->kind == Event::Kind::block_sent) blocks_sent += event->count;
    if (event && event->kind == Event::Kind::transfer_changed) {
      id = event->transfer;
      our_events.push_back(*event);
    }
    return event.has_value();
  }

  // A Go receiver resumes under its old request ID, and fails if a block of the old response is
  // still in flight. So it is told how many to wait for.
  void tell_when_drained(Json command) {
    while (we_send() && Diagnostics(node).totals().incoming > 0) take_event(10ms);
    for (bool more = true; more;) more = take_event(0ms);
    command["After"] = blocks_sent;
    tell(command);
  }

  Json theirs(const std::string& name) {
    while (true) {
      const auto found = std::ranges::find_if(
          go_events, [&](const Json& event) { return event["event"] == name; });
      if (found != go_events.end()) {
        Json event = *found;
        go_events.erase(found);
        return event;
      }
      go_events.push_back(peer->next());
    }
  }

  std::string our_end() {
    return std::string(to_string(ours(Step::cleanup_complete).transfer_status));
  }
  std::string their_end() { return theirs("CleanupComplete")["status"]; }

  std::size_t blocks_received() {
    if (!we_send()) return received->size();
    tell({{"Do", "count"}});
    return theirs("count")["blocks"];
  }

  void expect_completion() {
    EXPECT_EQ(our_end(), "Completed");
    EXPECT_EQ(their_end(), "Completed");
    EXPECT_EQ(blocks_received(), dag->size());
    EXPECT_THAT(Diagnostics(node).check(), testing::IsEmpty());
  }

  void send_voucher(std::uint64_t number) {
    if (we_initiate()) {
      must(transfers.send_voucher(id, amount(number)));
      EXPECT_EQ(theirs("NewVoucher")["voucher"], number);
    } else {
      tell({{"Do", "voucher"}, {"Voucher", number}});
      ours(Step::new_voucher);
      EXPECT_EQ(must(transfers.find(id)).vouchers.back(), amount(number));
    }
  }

  // The initiator must get its result.
  void revalidate(const Validation& validation) {
    if (we_initiate()) {
      tell({{"Do", "validate"}, {"Terms", as_json(validation)}});
      ours(Step::new_voucher_result);
      EXPECT_EQ(amount_in(must(transfers.find(id)).voucher_results.back()),
                amount_in(must(validation.result)));
    } else {
      must(transfers.revalidate(id, validation));
      EXPECT_EQ(theirs("NewVoucherResult")["result"], amount_in(must(validation.result)));
    }
  }

  std::shared_ptr<HeldDag> dag = std::make_shared<HeldDag>();
  Cid root = dag->add_tree(256, 16 << 10);
  std::shared_ptr<Dag> received = std::make_shared<Dag>();
  std::shared_ptr<Terms> terms = std::make_shared<Terms>();
  Json go_terms;

  MonitorOptions monitor{.restart_backoff = 200ms};
  Node node = must(Node::open(folder / "repo", {.validators = {{test_voucher_type, terms}}}));
  Serving serving = must(node.serve({.listen = {"/ip4/127.0.0.1/tcp/0"}}));
  Transfers transfers{node};
  Subscription events = must(node.subscribe());
  std::unique_ptr<Process> peer;
  TransferId id;
  std::uint64_t blocks_sent = 0;
  std::vector<Event> our_events;
  std::vector<Json> go_events;
};

INSTANTIATE_TEST_SUITE_P(, GoChannels,
                         testing::Values(Roles{true, true}, Roles{true, false}, Roles{false, true},
                                         Roles{false, false}),
                         [](const testing::TestParamInfo<Roles>& roles) {
                           return std::string(roles.param.we_initiate ? "We" : "Go") +
                                  (roles.param.is_pull ? "Pull" : "Push");
                         });

TEST_P(GoChannels, Complete) {
  open();
  expect_completion();
}

TEST_P(GoChannels, Reject) {
  set_terms({.result = amount(13)});
  open();
  if (we_initiate()) {
    EXPECT_EQ(our_end(), "Failed");
    EXPECT_EQ(must(must(transfers.find(id)).error).code, ErrorCode::rejected);
    EXPECT_EQ(amount_in(must(transfers.find(id)).voucher_results.at(0)), 13U);
  } else {
    const Json end = theirs("CleanupComplete");
    EXPECT_EQ(end["status"], "Failed");
    EXPECT_EQ(end["result"], 13);
  }
  EXPECT_EQ(blocks_received(), 0U);
}

TEST_P(GoChannels, CancelByUs) {
  open(true);
  must(transfers.cancel(id));
  release();
  EXPECT_EQ(our_end(), "Cancelled");
  EXPECT_EQ(their_end(), "Cancelled");
}

TEST_P(GoChannels, CancelByGo) {
  open(true);
  tell({{"Do", "cancel"}});
  EXPECT_EQ(our_end(), "Cancelled");
  release();
  EXPECT_EQ(their_end(), "Cancelled");
}

TEST_P(GoChannels, PauseAndResumeByUs) {
  const std::string role = we_initiate() ? "Initiator" : "Responder";
  open(true);
  must(transfers.pause(id));
  theirs("Pause" + role);
  release();
  EXPECT_LT(blocks_received(), dag->size());
  must(transfers.resume(id));
  expect_completion();
}

TEST_P(GoChannels, PauseAndResumeByGo) {
  open(true);
  tell({{"Do", "pause"}});
  ours(we_initiate() ? Step::pause_responder : Step::pause_initiator);
  EXPECT_EQ(must(transfers.find(id)).responder_paused, we_initiate());
  release();
  tell_when_drained({{"Do", "resume"}});
  expect_completion();
}

TEST_P(GoChannels, RestartByUs) {
  open(true);
  must(transfers.restart(id));
  theirs("Restart");
  release();
  expect_completion();
}

TEST_P(GoChannels, RestartByGo) {
  open(true);
  tell({{"Do", "restart"}});
  ours(Step::restart);
  release();
  expect_completion();
}

TEST_P(GoChannels, DataLimitsWithVouchers) {
  set_terms({.accepted = true, .data_limit = mebibyte});
  open();
  for (const std::uint64_t limit : {2 * mebibyte, std::size_t{0}}) {
    if (we_initiate()) {
      theirs("DataLimitExceeded");
      if (limit != 0) ours(Step::pause_responder);
    } else {
      ours(Step::data_limit_exceeded);
      theirs("PauseResponder");
    }
    EXPECT_LE(blocks_received(), (limit == 0 ? 2 : 1) * 70U);
    send_voucher(limit + 2);
    const Validation more{.accepted = true, .result = amount(limit + 3), .data_limit = limit};
    if (we_initiate() && we_send()) {
      // Go's answer rides on its next request, and it makes none while it has blocks in hand.
      tell_when_drained({{"Do", "validate"}, {"Terms", as_json(more)}});
    } else {
      revalidate(more);
    }
  }
  expect_completion();
}

TEST_P(GoChannels, Finalization) {
  set_terms({.accepted = true, .requires_finalization = true});
  open();
  ours(we_initiate() ? Step::responder_begins_finalization : Step::begin_finalizing);
  theirs(we_initiate() ? "BeginFinalizing" : "ResponderBeginsFinalization");
  EXPECT_FALSE(must(transfers.find(id)).finished);
  send_voucher(2);
  revalidate({.accepted = true, .result = amount(3)});
  expect_completion();
}

}  // namespace
}  // namespace dagferry::test
