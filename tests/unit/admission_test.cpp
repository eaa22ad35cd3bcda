// The bounds on connections, between hosts that are joined by hand.
#include <list>

#include "net/host.hpp"
#include "net/ping.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

using net::ConnectionId;
using testing::ElementsAre;
using testing::IsEmpty;

class Admittance : public testing::Test {
 protected:
  struct Visitor {
    explicit Visitor(const Bytes& key)
        : host(net::Credentials(must(net::PrivateKey::decode(key)))) {}

    net::Host host;
    net::Ping ping{host};
  };

  Admittance() { server.add_protocol(echo); }

  ConnectionId knock(const std::string& ip) {
    return server.add_connection(
        {ip.contains(':') ? net::Multiaddr::Kind::ip6 : net::Multiaddr::Kind::ip4, ip, 1},
        std::time(nullptr), now);
  }

  ConnectionId connect(const std::string& ip, bool keeps_stream,
                       const Bytes& key = net::PrivateKey::generate().encoded()) {
    Visitor& visitor = visitors.emplace_back(key);
    const ConnectionId theirs = visitor.host.add_connection(
        {.peer = server.key().public_key().peer_id()}, std::time(nullptr), now);
    const ConnectionId ours = knock(ip);
    for (int round = 0; round < 8; ++round) {
      if (round == 6 && keeps_stream) visitor.host.open_stream(theirs, visitor.ping);
      Bytes out;
      visitor.host.poll_transmit(theirs, out, now);
      server.handle_bytes(ours, std::exchange(out, {}), now);
      server.poll_transmit(ours, out, now);
      visitor.host.handle_bytes(theirs, out, now);
    }
    return ours;
  }

  std::vector<ConnectionId> closed() {
    server.handle_timeout(now);
    std::vector<ConnectionId> ids;
    while (const auto event = server.poll_event()) {
      if (event->closed) ids.push_back(event->connection);
    }
    return ids;
  }

  Instant now;
  net::Host server{net::Credentials(net::PrivateKey::generate())};
  net::Ping echo{server};
  std::list<Visitor> visitors;
};

TEST_F(Admittance, SocketsThatSayNothingPushOutOnlyTheirOwnKind) {
  server.set_limits({.handshakes = 4});
  knock("192.0.2.1");
  std::vector<ConnectionId> flood;
  while (flood.size() < 100) flood.push_back(knock(fmt::format("2001:db8::{}", flood.size() + 1)));
  flood.resize(97);
  EXPECT_EQ(closed(), flood);
  EXPECT_NE(server.connection(connect("192.0.2.2", false)), nullptr);
  EXPECT_EQ(server.turned_away(), 98U);
}

TEST_F(Admittance, AnIdleConnectionMakesRoomAndThenACrowdedAddress) {
  server.set_limits({.connections = 4});
  connect("192.0.2.1", true);
  const ConnectionId idle = connect("192.0.2.1", false);
  connect("192.0.2.1", true);
  connect("192.0.2.1", true);
  EXPECT_THAT(closed(), IsEmpty());
  const ConnectionId newest = connect("192.0.2.1", true);
  EXPECT_THAT(closed(), ElementsAre(idle));

  const ConnectionId refused = connect("192.0.2.1", true);
  EXPECT_THAT(closed(), ElementsAre(refused));
  connect("192.0.2.2", true);
  EXPECT_THAT(closed(), ElementsAre(newest));
  EXPECT_EQ(server.connection_count(), 4U);
}

TEST_F(Admittance, APeersOldestConnectionMakesRoomForItsNewest) {
  server.set_limits({.connections_per_peer = 2});
  const net::PrivateKey key = net::PrivateKey::generate();
  const ConnectionId oldest = connect("192.0.2.1", true, key.encoded());
  connect("192.0.2.2", true, key.encoded());
  connect("192.0.2.1", true);
  const ConnectionId newest = connect("192.0.2.3", true, key.encoded());
  EXPECT_THAT(closed(), ElementsAre(oldest));
  EXPECT_EQ(server.find_connection(key.public_key().peer_id()), newest);
}

}  // namespace
}  // namespace dagferry::test
