// The data-transfer protocol between two dagferry peers.
#include "proto/datatransfer/inbound_channel.hpp"
#include "proto/datatransfer/outbound_channel.hpp"
#include "simulation/channels.hpp"

namespace dagferry::test {
namespace {

using testing::Contains;
using testing::StartsWith;

class Conversation : public Channels {};
INSTANTIATE_TEST_SUITE_P(, Conversation, testing::Bool(), direction_name);

TEST_P(Conversation, CompletesWithGosStatusesAndEvents) {
  const Fetch& transfer = open();
  expect_completion();
  EXPECT_EQ(transfer.result(), "completed");
  EXPECT_EQ(transfer.endings, 1);
  EXPECT_THAT(events_of(latest(*initiator)),
              testing::UnorderedElementsAre("Open", "Accept", "TransferInitiated", "FinishTransfer",
                                            "ResponderCompletes", "Complete", "CleanupComplete"));
  EXPECT_THAT(events_of(latest(*responder)),
              ElementsAre("Open", "Accept", "TransferInitiated", "Complete", "CleanupComplete"));
  EXPECT_EQ(latest(*initiator).wire_id, latest(*responder).wire_id);
  EXPECT_EQ(latest(*initiator).progress.bytes, latest(*responder).progress.bytes);
  EXPECT_EQ(initiator->count(Kind::transfer_changed), 7U);
}

TEST_P(Conversation, ARejectionNamesItsReasonAndLeavesNoRecordAtTheResponder) {
  terms->answer = [](const auto&, auto) { return Validation{.reason = "not on a \x1b Sunday"}; };
  options.voucher = amount(1);
  open();
  EXPECT_EQ(settle_down(simulation, *initiator),
            "Failed (rejected): the peer rejected the transfer: not on a \\x1b Sunday");
  options.voucher = amount(1, "test/unknown");
  open();
  EXPECT_THAT(settle_down(simulation, *initiator), HasSubstr("no voucher of type 'test/unknown'"));
  EXPECT_THAT(responder->all_transfers(), IsEmpty());
  EXPECT_EQ(received().size(), 0U);
  EXPECT_TRUE(comes_to_rest(simulation, *initiator, *responder));
}

TEST_P(Conversation, EitherSideCancels) {
  for (const auto& [one, other] : {std::pair(initiator, responder), {responder, initiator}}) {
    const Fetch& transfer = open();
    run_until_received(received().size() + 20);
    must(cancel(*one, latest(*one).id));
    EXPECT_EQ(latest(*one).status, TransferStatus::cancelled);
    EXPECT_EQ(settle_down(simulation, *other),
              "Cancelled (cancelled): the peer cancelled the transfer");
    EXPECT_THAT(transfer.result(), StartsWith("cancelled"));
    EXPECT_TRUE(comes_to_rest(simulation, *initiator, *responder));
  }
}

TEST_P(Conversation, ACancelThatThePeerMissedIsNotUndoneByItsRestart) {
  open();
  run_until_received(20);
  simulation.cable_of(*initiator).silence();
  must(cancel(*responder, latest(*responder).id));
  EXPECT_THAT(settle_down(simulation, *initiator), StartsWith("Cancelled"));
  EXPECT_EQ(responder->all_transfers().size(), 1U);
}

TEST_P(Conversation, APauseByEitherOrBothSidesOutlivesReboots) {
  open();
  for (const auto& [by_initiator, by_responder] :
       {std::pair(true, false), {false, true}, {true, true}}) {
    run_until_received(received().size() + 5);
    if (by_initiator) must(pause(*initiator, latest(*initiator).id));
    if (by_responder) must(pause(*responder, latest(*responder).id));
    expect_standstill(1min);
    for (const Peer* peer : {initiator, responder}) {
      EXPECT_EQ(latest(*peer).initiator_paused, by_initiator);
      EXPECT_EQ(latest(*peer).responder_paused, by_responder);
    }
    EXPECT_EQ(latest(*initiator).deadline.has_value(), !by_initiator);
    initiator = &initiator->reboot();
    responder = &responder->reboot();
    expect_standstill(20min);

    if (by_initiator) must(resume(*initiator, latest(*initiator).id));
    if (by_initiator && by_responder) expect_standstill(1min);
    if (by_responder) must(resume(*responder, latest(*responder).id));
  }
  expect_completion();
}

TEST_P(Conversation, AnInitiatorsPauseOutlastsTheRespondersPatience) {
  const Fetch& transfer = open();
  run_until_received(20);
  must(pause(*initiator, transfer.transfer));
  EXPECT_THAT(settle_down(simulation, *responder),
              StartsWith("Failed (timeout): the peer kept the request paused for 1 h"));
  simulation.run_for(5h);
  must(resume(*initiator, transfer.transfer));
  expect_completion();
  EXPECT_EQ(transfer.ended().restarts, 0U);
}

TEST_P(Conversation, ARestartThatIsAskedOfAPausedInitiatorFollowsItsResume) {
  const Fetch& transfer = open();
  run_until_received(20);
  must(pause(*initiator, transfer.transfer));
  simulation.run_for(5s);
  must(restart(*responder, latest(*responder).id));
  expect_standstill(5min);
  must(resume(*initiator, transfer.transfer));
  expect_completion();
}

TEST_P(Conversation, EitherSideRestartsWithLittleSentTwice) {
  const Fetch& transfer = open();
  for (Peer* peer : {initiator, responder, initiator}) {
    run_until_received(received().size() + 40);
    must(restart(*peer, latest(*peer).id));
  }
  expect_completion();
  EXPECT_EQ(transfer.ended().restarts, 3U);
  EXPECT_EQ(responder->all_transfers().size(), 1U);
  EXPECT_EQ(simulation.cable_count(), 1U);
  EXPECT_LT(sender().stack.totals().traffic.sent_bytes, 6.5 * mebibyte);
}

TEST_P(Conversation, RestartWorksFromRequestedWhetherOrNotThePeerSawTheOpening) {
  for (const bool peer_saw_it : {false, true}) {
    root = sender().dag().add_tree(256, 16 << 10, 16, peer_saw_it ? 1 : 0);
    const Fetch& transfer = open();
    const std::size_t known = responder->all_transfers().size();
    ASSERT_TRUE(simulation.run_until([&] {
      return peer_saw_it ? responder->all_transfers().size() > known
                         : latest(*initiator).waiting_on == WaitingOn::acceptance;
    }));
    simulation.reset(simulation.cable_of(*initiator));
    simulation.run_for(100ms);
    ASSERT_EQ(latest(*initiator).status, TransferStatus::requested);
    EXPECT_EQ(finish(simulation, transfer), "completed");
    EXPECT_EQ(responder->all_transfers().size(), known + 1);
    EXPECT_EQ(latest(*initiator).wire_id, latest(*responder).wire_id);
  }
}

TEST_P(Conversation, ALostCompleteLeavesBothSidesCompleted) {
  open();
  // Everything that the responder sends after its last block is lost.
  responder->on_event = [&](const Event& event) {
    if (event.kind == Kind::transfer_changed && event.transfer_event == TransferEvent::complete)
      simulation.cable_of(*initiator).lose_what_follows();
  };
  ASSERT_TRUE(simulation.run_until([&] { return received().size() == sender().dag().size(); }));
  simulation.run_for(5s);
  ASSERT_EQ(latest(*responder).status, TransferStatus::completed);
  ASSERT_EQ(latest(*initiator).status, TransferStatus::transfer_finished);
  expect_completion();
  EXPECT_EQ(responder->all_transfers().size(), 1U);
}

TEST_P(Conversation, AReceiverThatHasEverythingEndsWellOnBothSides) {
  received().copy_from(sender().dag(), sender().dag().cids());
  const Fetch& transfer = open();
  EXPECT_EQ(finish(simulation, transfer), "completed");
  EXPECT_LT(transfer.ended().progress.wire_bytes, 32U << 10);
  if (!is_pull()) expect_completion();
}

TEST_P(Conversation, HolesAreFilledAndWhatTheSourceLacksMakesItPartial) {
  const std::vector<Cid> order = walk(sender().dag(), root).cids;
  Dag spare;
  spare.copy_from(sender().dag(), {&order[100], 1});
  sender().dag().remove(order[100]);
  open();
  EXPECT_THAT(settle_down(simulation, *initiator), StartsWith("Failed (not_found): it is partial"));
  EXPECT_THAT(settle_down(simulation, *responder), StartsWith("Failed (not_found): it is partial"));
  EXPECT_EQ(received().size(), order.size() - 1);

  sender().dag().copy_from(spare, {&order[100], 1});
  const Fetch& again = open();
  EXPECT_EQ(finish(simulation, again), "completed");
  EXPECT_EQ(received().size(), order.size());
}

// The responder sells a mebibyte at a time, and wants the last bytes paid for at the end.
class Metered : public Channels {
 protected:
  Metered() {
    options.voucher = amount(mebibyte);
    terms->answer = [this](const TransferInfo& transfer, Occasion) {
      const std::uint64_t paid = amount_in(transfer.vouchers.back());
      most_unpaid = std::max(most_unpaid, std::max(transfer.transferred_bytes, paid) - paid);
      const bool is_final = transfer.status == TransferStatus::finalizing;
      Validation validation{
          .accepted = true, .data_limit = paid, .requires_finalization = paid != tip};
      if (is_final ? paid != tip : transfer.transferred_bytes >= paid)
        validation.result = amount(is_final ? tip : paid + mebibyte);
      return validation;
    };
    hooks->result = [this](const TransferInfo& transfer) -> std::optional<Voucher> {
      const std::uint64_t demand = amount_in(transfer.voucher_results.back());
      return demand <= willing_to_pay ? std::optional(amount(demand)) : std::nullopt;
    };
  }

  static constexpr std::uint64_t tip = 100 * mebibyte;
  std::uint64_t willing_to_pay = tip;
  std::uint64_t most_unpaid = 0;
};
INSTANTIATE_TEST_SUITE_P(, Metered, testing::Bool(), direction_name);

TEST_P(Metered, DataMovesOnlyAsFarAsItIsPaidFor) {
  const Fetch& transfer = open();
  expect_completion();
  EXPECT_EQ(transfer.ended().restarts, 0U);
  EXPECT_LT(most_unpaid, 17U << 10) << "only the block that crosses the limit still moves";
  for (const Peer* peer : {initiator, responder}) {
    std::vector<std::uint64_t> paid;
    for (const Voucher& voucher : latest(*peer).vouchers)
      paid.push_back(amount_in(voucher) / mebibyte);
    // The last block passes the fourth limit, and may or may not be charged before the end.
    std::erase(paid, 5);
    EXPECT_THAT(std::set(paid.begin(), paid.end()), ElementsAre(1, 2, 3, 4, 100));
  }
  EXPECT_THAT(events_of(latest(*initiator)), Contains("ResponderBeginsFinalization"));
}

TEST_P(Metered, AWaitForPaymentIsNoStallButHasItsDeadline) {
  willing_to_pay = 2 * mebibyte;
  options.monitor.idle_timeout = 2h;
  open();
  expect_standstill(50min);
  EXPECT_EQ(latest(*responder).waiting_on, WaitingOn::voucher);
  EXPECT_EQ(latest(*initiator).waiting_on, WaitingOn::peer_pause);
  EXPECT_EQ(latest(*initiator).restarts, 0U);
  EXPECT_EQ(settle_down(simulation, *responder, 11min),
            "Failed (timeout): no voucher met the terms within 1 h");
}

TEST_P(Metered, NeitherARestartNorARebootLetsUnpaidDataThrough) {
  willing_to_pay = 0;
  open();
  expect_standstill(1min);
  const std::size_t paid_for = received().size();
  must(restart(*initiator, latest(*initiator).id));
  expect_standstill(1min);
  responder = &responder->reboot();
  expect_standstill(1min);
  EXPECT_EQ(received().size(), paid_for);

  willing_to_pay = tip;
  initiator = &initiator->reboot();
  expect_completion();
}

TEST_P(Metered, FinalizationSurvivesALostConnectionAndHasItsDeadline) {
  willing_to_pay = tip - 1;
  open();
  ASSERT_TRUE(simulation.run_until([&] {
    return latest(*initiator).status == TransferStatus::responder_finalizing_transfer_finished;
  }));
  EXPECT_EQ(latest(*responder).status, TransferStatus::finalizing);
  willing_to_pay = tip;
  simulation.reset(simulation.cable_of(*initiator));
  expect_completion();

  willing_to_pay = tip - 1;
  root = sender().dag().add_tree(8, 100, 16, 1);
  const Instant start = simulation.now();
  open();
  simulation.run_for(1s);
  EXPECT_THAT(settle_down(simulation, *responder),
              testing::MatchesRegex("Failed .timeout.* within 10 min"));
  EXPECT_THAT(settle_down(simulation, *initiator),
              StartsWith(is_pull() ? "Completed" : "Failed (timeout)"));
  EXPECT_LT(simulation.now() - start, 10min + 1s);
}

TEST_P(Metered, ATransferThatIsContinuedWithAnotherVoucherOwesNoEarlierOne) {
  willing_to_pay = 0;
  const TransferId id = open().transfer;
  simulation.act(*initiator, [&] {
    dynamic_cast<datatransfer::OutboundChannel&>(*initiator->transfers.find(id)->channel())
        .send_voucher(amount(7), {}, simulation.now());
  });
  options.voucher = amount(2 * mebibyte);
  ASSERT_EQ(open().transfer, id);
  simulation.run_for(1min);
  EXPECT_THAT(latest(*responder).vouchers, ElementsAre(amount(2 * mebibyte)));
}

TEST_P(Metered, TheApplicationCanDecideLaterAndChangeItsMind) {
  terms->answer = [](const auto&, auto) {
    return Validation{.accepted = true, .force_pause = true};
  };
  const auto revalidate = [&](const Validation& validation) {
    must(responder->command(latest(*responder).id,
                            [&](auto& channel, const auto& reply, Instant now) {
                              dynamic_cast<datatransfer::InboundChannel&>(*channel.channel())
                                  .revalidate(validation, reply, now);
                            }));
  };
  willing_to_pay = 0;
  open();
  expect_standstill(10min);
  EXPECT_EQ(received().size(), 0U);
  EXPECT_EQ(latest(*initiator).status, TransferStatus::queued);
  EXPECT_TRUE(latest(*initiator).responder_paused);
  revalidate({.accepted = true});
  run_until_received(20);
  revalidate({.result = amount(7)});
  EXPECT_THAT(settle_down(simulation, *initiator), StartsWith("Failed (rejected)"));
  EXPECT_THAT(settle_down(simulation, *responder), StartsWith("Failed (rejected)"));
  EXPECT_EQ(latest(*initiator).voucher_results.back(), amount(7));
}

TEST(Fallback, AutoTriesEachProtocolInTurnAndNamesEachRefusal) {
  Simulation simulation;
  const auto refuse = [](const std::string& why) {
    auto terms = std::make_shared<Terms>();
    terms->answer = [why](const auto&, auto) { return Validation{.reason = why}; };
    return terms;
  };
  const auto hooks = std::make_shared<Hooks>();
  Peer& server = simulation.add<Peer>(std::make_shared<Machine>(
      Machine{{},
              hooks,
              {{datatransfer::own_voucher_type, refuse("no token")},
               {datatransfer::filecoin::proposal_type, refuse("no deal")}}}));
  Peer& client = simulation.add<Peer>();
  const Cid root = server.dag().add_tree(10, 100);
  EXPECT_EQ(finish(simulation, client.fetch(server, root, {.protocol = Protocol::automatic})),
            "completed");
  EXPECT_EQ(latest(client).protocol, Protocol::graphsync);

  hooks->request = [](const RequestInfo& request) {
    const bool is_plain = datatransfer::messages_in(request.extensions).empty();
    return Admission{
        is_plain ? Admission::Action::reject : Admission::Action::accept, {}, "no entry"};
  };
  EXPECT_THAT(finish(simulation, client.fetch(server, root, {.protocol = Protocol::automatic})),
              testing::EndsWith(
                  "no entry; data-transfer was refused: no token; filecoin was refused: no deal"));
}

}  // namespace
}  // namespace dagferry::test
