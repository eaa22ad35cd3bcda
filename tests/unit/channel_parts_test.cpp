#include "fetch/stall_detector.hpp"
#include "ipld/dag_cbor.hpp"
#include "proto/datatransfer/message.hpp"
#include "proto/datatransfer/vouchers.hpp"
#include "support/check.hpp"
#include "support/hooks.hpp"
#include "transfer/record.hpp"
#include "transfer/slots.hpp"

namespace dagferry::test {
namespace {

using namespace std::chrono_literals;
using ChannelMessage = datatransfer::Message;
using net::LinkStats;

TEST(ChannelMessages, ACancelHasTheBytesOfGosSchema) {
  const Bytes expected = from_hex(
      "a36449735271f56752657175657374aa6442436964f66450617274f46450617573f46450756c6cf46453746f72f6"
      "645479706502645654797060"
      "65566f756368f666586665724944016e526573746172744368616e6e656c83606000"
      "68526573706f6e7365f6");
  const ChannelMessage cancel{
      .is_request = true, .type = ChannelMessage::Type::cancel, .wire_id = 1};
  EXPECT_EQ(cancel.encode(), expected);
  EXPECT_EQ(must(ChannelMessage::decode(expected)), cancel);
}

TEST(ChannelMessages, KeepsFullIdsAndPeerIdsThatAreNotText) {
  const ChannelMessage message{.is_request = true,
                               .type = ChannelMessage::Type::restart_existing,
                               .wire_id = UINT64_MAX,
                               .initiator = std::string("\0\x24\xff", 3),
                               .responder = "\x80"};
  EXPECT_EQ(must(ChannelMessage::decode(message.encode())), message);
}

TEST(ChannelMessages, AnyCutOrChangedByteIsAnErrorOrAnotherMessage) {
  const ChannelMessage message{.type = ChannelMessage::Type::complete,
                               .wire_id = 1 << 20,
                               .paused = true,
                               .accepted = true,
                               .voucher = amount(5)};
  const Bytes bytes = message.encode();
  std::size_t refused = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_FALSE(ChannelMessage::decode(ByteView(bytes).first(at)));
    Bytes changed = bytes;
    changed[at] ^= 0x21U;
    refused += ChannelMessage::decode(changed) ? 0 : 1;
  }
  EXPECT_GT(refused, bytes.size() / 2);
}

TEST(ChannelMessages, GosCopiesInOneResponseCountOnce) {
  const ChannelMessage accept{.type = ChannelMessage::Type::open, .accepted = true};
  const ChannelMessage pause{.paused = true};
  Extensions extensions = datatransfer::as_answer_extensions(accept);
  EXPECT_THAT(datatransfer::messages_in(extensions), testing::ElementsAre(accept));
  extensions["fil/data-transfer/1.1"] = extensions["fil/data-transfer/outgoing-block/1.1"] =
      pause.encode();
  EXPECT_THAT(datatransfer::messages_in(extensions), testing::ElementsAre(accept, pause));
}

TEST(Vouchers, ARetrievalThatAsksForMoneyIsAnObstacle) {
  using enum datatransfer::filecoin::DealStatus;
  const auto obstacle = [](auto status, const std::string& message) {
    return datatransfer::filecoin::obstacle_in(
        datatransfer::filecoin::response_to(amount(1), status, message));
  };
  EXPECT_EQ(obstacle(accepted, "welcome"), std::nullopt);
  EXPECT_EQ(obstacle(funds_needed, ""), "it asks for payment");
  EXPECT_EQ(obstacle(rejected, "no\npiece"), "no\\npiece");
}

TEST(Record, KeepsItsFieldsAndBoundsItsLists) {
  transfer::Record record{.info = {.id = "a",
                                   .wire_id = UINT64_MAX,
                                   .root = must(Cid::parse("bafkqaaa")),
                                   .deadline = Time(5s)},
                          .monitor = {.accept_timeout = 24h},
                          .addresses = {"x", "y"},
                          .priority = -3,
                          .user_paused = true};
  for (std::uint64_t number = 0; number < 100; ++number) {
    transfer::add_voucher(record.info.vouchers, amount(number));
    record.add_to_timeline({Time(1s * number), TransferEvent::restart, std::string(1000, 'm')});
  }
  const storage::JournalRow row = record.to_row();
  const transfer::Record read = must(transfer::Record::from_row(row));
  EXPECT_EQ(read.to_row().body, row.body);
  EXPECT_EQ(read.monitor, record.monitor);
  EXPECT_EQ(read.info.deadline, Time(5s));
  EXPECT_EQ(read.priority, -3);
  EXPECT_EQ(read.info.vouchers.front(), amount(0));
  EXPECT_EQ(read.info.vouchers.back(), amount(99));
  EXPECT_EQ(read.info.timeline.front().time, Time());
  EXPECT_EQ(read.info.timeline.back().time, Time(99s));
  EXPECT_LT(row.body.size(), 8U << 10);
  EXPECT_THAT(error_of(transfer::Record::from_row({"b", "", {}, {0x80}})),
              is_error(ErrorCode::corrupt, "transfer b"));
}

// The number of the check at which a sender stalls, or -1.
int first_stall(const std::function<LinkStats(std::uint64_t check)>& stats_at) {
  fetch::StallDetector detector(false);
  for (int check = 0; check < 100; ++check) {
    if (detector.check(stats_at(check), {})) return check;
  }
  return -1;
}

TEST(StallDetector, ASenderStallsOnlyOnABacklogThatStoodAWholeInterval) {
  EXPECT_EQ(first_stall([](auto) { return LinkStats{.backlog_bytes = 1}; }), 10);
  EXPECT_EQ(first_stall([](auto at) {
              return LinkStats{.sent_bytes = at * 102, .backlog_bytes = 1 << 20};
            }),
            10);
  EXPECT_EQ(first_stall([](auto at) {
              return LinkStats{.sent_bytes = at * 103, .backlog_bytes = 1 << 20};
            }),
            -1);
  EXPECT_EQ(first_stall([](auto) { return LinkStats{}; }), -1) << "idle";
  EXPECT_EQ(
      first_stall([](auto at) { return LinkStats{.backlog_bytes = at < 50 ? 0U : 1U << 20}; }), 60)
      << "a late burst";
  EXPECT_EQ(first_stall([](auto at) {
              return at < 9 ? LinkStats{.backlog_bytes = 500} : LinkStats{.sent_bytes = 500};
            }),
            -1)
      << "a short tail";
  EXPECT_EQ(
      first_stall([](auto at) { return LinkStats{.sent_bytes = at * 20, .backlog_bytes = 100}; }),
      -1)
      << "a tiny budget";
}

TEST(StallDetector, DataFromThePeerDoesNotHideThatItTakesNone) {
  EXPECT_EQ(first_stall([](auto at) {
              return LinkStats{.acknowledged_bytes = at * 200,
                               .received_bytes = at << 20,
                               .backlog_bytes = 1 << 20};
            }),
            10);
}

TEST(StallDetector, WhatThePeerTakesCountsWhileTheSocketTakesNothing) {
  EXPECT_EQ(first_stall([](auto at) {
              return LinkStats{.credited_bytes = at * 200, .backlog_bytes = 1 << 20};
            }),
            -1);
  EXPECT_EQ(first_stall([](auto at) {
              return LinkStats{.acknowledged_bytes = at * 200, .backlog_bytes = 1 << 20};
            }),
            -1);
  EXPECT_EQ(first_stall(
                [](auto at) { return LinkStats{.backlog_bytes = 1 << 20, .heartbeats = at / 9}; }),
            -1);
}

TEST(Slots, APeerWithNoneAlwaysGetsOneAndAFreedSlotGoesRound) {
  const Limits limits{.transfers_per_peer = 3, .transfers = 3};
  transfer::Slots slots(limits);
  std::string granted;
  const auto ticket = [&](const std::string& peer, std::int32_t priority = 0) {
    return std::make_unique<transfer::Slots::Ticket>(
        slots, net::PeerId::of_key(as_bytes(peer.substr(0, 1))), priority,
        [&granted, peer] { granted += peer + " "; });
  };
  std::array tickets{ticket("a1"),    ticket("a2"), ticket("a3"), ticket("a4"),
                     ticket("a5", 1), ticket("b1"), ticket("b2")};
  EXPECT_EQ(granted, "a1 a2 a3 b1 ");
  for (const std::size_t at : {0, 1, 2}) tickets.at(at) = nullptr;
  EXPECT_EQ(granted, "a1 a2 a3 b1 a5 b2 ");
}

}  // namespace
}  // namespace dagferry::test
