#include "support/check.hpp"
#include "support/fake_transport.hpp"

namespace dagferry::test {
namespace {

using namespace std::chrono_literals;

class Dialing : public testing::Test, protected net::Resolver {
 protected:
  using Outcomes = std::vector<Result<net::ConnectionId>>;

  Dialing() { host.set_resolver(*this); }

  void resolve(const net::Multiaddr& /*name*/, Callback callback) override {
    lookups.push_back(std::move(callback));
  }

  static net::PeerId peer(int number) {
    return net::PeerId::of_key(as_bytes(std::to_string(number)));
  }

  static net::Multiaddr at(int port, int of_peer = 0, std::string_view start = "/ip4/127.0.0.1") {
    return must(net::Multiaddr::parse(
        fmt::format("{}/udp/{}/quic-v1/p2p/{}", start, port, peer(of_peer).to_string())));
  }

  void dial(std::vector<net::Multiaddr> addresses, bool urgent = false) {
    host.dial(std::move(addresses), urgent, [this](Result<net::ConnectionId> result, Instant) {
      outcomes.push_back(std::move(result));
    });
  }

  // Wakes the host only when it asks for that.
  void run_for(Duration duration) {
    const Instant end = now + duration;
    while (host.poll_timeout() <= end) {
      now = std::max(now, host.poll_timeout());
      host.handle_timeout(now);
    }
    now = end;
  }

  [[nodiscard]] std::vector<int> ports_dialed() const {
    std::vector<int> ports;
    ports.reserve(transport.dialed.size());
    for (const auto& [id, address] : transport.dialed) ports.push_back(address.port());
    return ports;
  }

  net::ConnectionId answer(std::size_t attempt) {
    const auto [id, address] = transport.dialed.at(attempt);
    transport.establish(id, address.peer.value(), now);
    return id;
  }

  void refuse(std::size_t attempt, const Error& error = {ErrorCode::unreachable, "refused"}) {
    host.handle_closed(transport.dialed.at(attempt).first, error, now);
  }

  Instant now;
  net::Host host{net::PrivateKey::generate()};
  FakeTransport transport{host};
  std::vector<Callback> lookups;
  Outcomes outcomes;
};

TEST_F(Dialing, EachAddressHasAHeadStartAndTheLosersAreClosed) {
  dial({at(1), at(2), at(3), at(4)});
  run_for(net::Dialer::head_start - 1ms);
  EXPECT_EQ(ports_dialed(), std::vector{1});
  run_for(1ms);
  EXPECT_EQ(ports_dialed(), (std::vector{1, 2}));
  refuse(1);
  EXPECT_EQ(ports_dialed(), (std::vector{1, 2, 3}));
  EXPECT_EQ(host.connection_count(), 0U);

  const net::ConnectionId winner = answer(2);
  run_for(1min);
  ASSERT_EQ(outcomes.size(), 1U);
  EXPECT_EQ(must(outcomes[0]), winner);
  EXPECT_EQ(transport.dialed.size(), 3U);
  EXPECT_THAT(transport.sessions, testing::ElementsAre(testing::Key(winner)));
}

TEST_F(Dialing, EqualListsShareADialAndLaterOnesItsConnection) {
  host.set_limits({.dials = 1});
  dial({at(1)});
  run_for(1ms);
  dial({at(1)});
  dial({at(2, 2)});
  const net::ConnectionId connection = answer(0);
  run_for(1ms);

  dial({at(3)});
  EXPECT_EQ(outcomes.size(), 2U) << "never at once";
  run_for(0ms);
  ASSERT_EQ(outcomes.size(), 3U) << "it does not wait for the dial that is under way";
  for (const auto& outcome : outcomes) EXPECT_EQ(must(outcome), connection);
  EXPECT_EQ(ports_dialed(), (std::vector{1, 2}));
}

TEST_F(Dialing, OnlySoManyRunAtOnceAndUrgentOnesGoFirst) {
  host.set_limits({.dials = 2});
  for (int number = 1; number <= 5; ++number) dial({at(number, number)});
  run_for(1s);
  dial({at(5, 5)}, true);
  dial({at(6, 6)}, true);
  run_for(1s);
  EXPECT_EQ(ports_dialed(), (std::vector{1, 2}));
  run_for(net::Dialer::timeout);
  EXPECT_EQ(ports_dialed(), (std::vector{1, 2, 6, 5}));
  EXPECT_EQ(outcomes.size(), 2U) << "the time in the queue does not count";
  run_for(2 * net::Dialer::timeout);
  EXPECT_EQ(outcomes.size(), 7U);
  EXPECT_TRUE(transport.sessions.empty());
}

TEST_F(Dialing, AFailureNamesEachAddressWithItsCause) {
  net::Multiaddr tcp = net::Multiaddr::tcp("127.0.0.1", 9);
  tcp.peer = peer(0);
  dial({tcp, at(1), at(2)});
  run_for(0ms);
  refuse(0, {ErrorCode::wrong_peer, "wrong peer ID"});
  run_for(net::Dialer::timeout);
  ASSERT_EQ(outcomes.size(), 1U);
  EXPECT_THAT(error_of(outcomes[0]),
              is_error(ErrorCode::wrong_peer,
                       "cannot connect to the peer: /ip4/127.0.0.1/tcp/9: it is not QUIC; "
                       "/ip4/127.0.0.1/udp/1/quic-v1: wrong peer ID; timed out after 8 s with no "
                       "answer from /ip4/127.0.0.1/udp/2/quic-v1"));
  dial({});
  run_for(0ms);
  EXPECT_THAT(error_of(outcomes.at(1)), is_error(ErrorCode::unreachable, "it has no address"));
}

TEST_F(Dialing, NamesAreResolvedWithinTheDeadline) {
  dial({at(1, 1, "/dns/good"), at(1, 1, "/dns/bad")});
  dial({at(2, 2, "/dns/slow")});
  run_for(1s);
  lookups.at(1)(fail(ErrorCode::unreachable, "no such name"), now);
  lookups.at(0)(std::vector{at(1, 1)}, now);
  const net::ConnectionId connection = answer(0);
  EXPECT_EQ(must(outcomes.at(0)), connection);

  run_for(net::Dialer::timeout);
  EXPECT_THAT(error_of(outcomes.at(1)), is_error(ErrorCode::unreachable, "from /dns/slow"));
  lookups.at(2)(std::vector{at(2, 2)}, now);
  run_for(1min);
  EXPECT_EQ(ports_dialed(), std::vector{1});
  EXPECT_EQ(outcomes.size(), 2U);
}

TEST_F(Dialing, AConnectionHasItsSessionsStatsUntilItIsGone) {
  dial({at(1)});
  run_for(0ms);
  const net::ConnectionId connection = answer(0);
  transport.sessions.at(connection)->link.acknowledged_bytes = 7;
  EXPECT_EQ(host.link_stats(connection).acknowledged_bytes, 7U);
  EXPECT_EQ(host.connection(connection)->remote(), at(1));
  refuse(0);
  EXPECT_EQ(host.link_stats(connection).acknowledged_bytes, 0U);
}

}  // namespace
}  // namespace dagferry::test
