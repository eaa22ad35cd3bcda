#include "node/event_hub.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

using namespace std::chrono_literals;
using Kind = Event::Kind;

std::vector<Event> drain(Subscription& subscription) {
  std::vector<Event> events;
  while (auto event = subscription.next(0ms).value_or(std::nullopt)) events.push_back(*event);
  return events;
}

TEST(Events, GoOnlyToThoseWhoAskedAndAreStillThere) {
  detail::EventHub hub;
  {
    Subscription all = hub.subscribe({});
    Subscription by_peer = hub.subscribe({.peer = "a"});
    Subscription by_request = hub.subscribe({.request = 4});
    hub.publish({.request = 2, .peer = "a"});
    hub.publish({.request = 4, .peer = "b"});
    hub.publish({.request = 6, .peer = "a"});
    EXPECT_EQ(drain(all).size(), 3U);
    EXPECT_EQ(drain(by_peer).size(), 2U);
    EXPECT_EQ(drain(by_request).at(0).peer, "b");
  }
  hub.publish({});
  EXPECT_FALSE(hub.wants_blocks());
}

TEST(Events, ThatLagAreMergedOrFlaggedAndEndingsAreKept) {
  detail::EventHub hub;
  Subscription slow = hub.subscribe({.capacity = 1});
  hub.publish({Kind::request_queued, 2});
  hub.publish({Kind::request_started, 2});
  for (std::uint64_t index = 1; index <= 1000; ++index) {
    hub.publish({.kind = Kind::block_sent, .request = 2, .block = {{}, index, 10, 10}});
  }
  hub.publish({Kind::response_completed, 2});

  const std::vector<Event> events = drain(slow);
  ASSERT_EQ(events.size(), 3U);
  EXPECT_EQ(events[1].dropped_before, 1U);
  EXPECT_EQ(events[1].count, 1000U);
  EXPECT_EQ(events[1].block.index, 1000U);
  EXPECT_EQ(events[1].block.wire_bytes, 10'000U);
  EXPECT_EQ(events[2].kind, Kind::response_completed);
}

TEST(Events, ThatAreNeverReadCutTheSubscriberOffAndSaySo) {
  detail::EventHub hub;
  Subscription never_read = hub.subscribe({.capacity = 10});
  for (RequestId id = 0; id < 100'000; ++id) hub.publish({Kind::request_finished, id});
  EXPECT_EQ(drain(never_read).size(), 10 + detail::EventQueue::overflow_max);
  EXPECT_EQ(error_of(never_read.next(0ms)).code, ErrorCode::limit);
}

}  // namespace
}  // namespace dagferry::test
