// The bounds on the connections that peers open.
#include "net/protocols/ping.hpp"
#include "support/check.hpp"
#include "support/fake_transport.hpp"

namespace dagferry::test {
namespace {

using net::ConnectionId;
using testing::ElementsAre;
using testing::IsEmpty;

class InboundLimits : public testing::Test {
 protected:
  static net::PeerId new_peer() { return net::PrivateKey::generate().public_key().peer_id(); }

  std::optional<ConnectionId> accept(const std::string& ip) {
    return transport.accept(net::Multiaddr::tcp(ip, 1), now);
  }

  ConnectionId connect(const std::string& ip, bool keeps_stream,
                       const net::PeerId& peer = new_peer()) {
    const ConnectionId id = accept(ip).value();
    transport.establish(id, peer, now);
    if (keeps_stream) server.open_stream(id, ping);
    return id;
  }

  std::vector<ConnectionId> closed() {
    server.handle_timeout(now);
    return std::exchange(transport.closed, {});
  }

  Instant now;
  net::Host server{net::PrivateKey::generate()};
  FakeTransport transport{server};
  net::Ping ping{server};
};

TEST_F(InboundLimits, SocketsThatSayNothingPushOutOnlyTheirOwnKind) {
  server.set_limits({.handshakes = 4});
  accept("192.0.2.1");
  std::vector<ConnectionId> flood;
  while (flood.size() < 100)
    flood.push_back(accept(fmt::format("2001:db8::{}", flood.size() + 1)).value());
  flood.resize(97);
  EXPECT_EQ(closed(), flood);
  EXPECT_NE(server.connection(connect("192.0.2.2", false)), nullptr);
  EXPECT_EQ(server.rejected_count(), 98U);
}

TEST_F(InboundLimits, AnIdleConnectionMakesRoomAndThenTheBusiestAddress) {
  server.set_limits({.connections = 4});
  connect("192.0.2.1", true);
  const ConnectionId idle = connect("192.0.2.1", false);
  connect("192.0.2.1", true);
  connect("192.0.2.1", true);
  EXPECT_THAT(closed(), IsEmpty());
  const ConnectionId newest = connect("192.0.2.1", true);
  EXPECT_THAT(closed(), ElementsAre(idle));

  EXPECT_EQ(accept("192.0.2.1"), std::nullopt);
  EXPECT_THAT(closed(), IsEmpty());
  connect("192.0.2.2", true);
  EXPECT_THAT(closed(), ElementsAre(newest));
  EXPECT_EQ(server.connection_count(), 4U);
}

TEST_F(InboundLimits, APeersOldestConnectionMakesRoomForItsNewest) {
  server.set_limits({.connections_per_peer = 2});
  const net::PeerId peer = new_peer();
  const ConnectionId oldest = connect("192.0.2.1", true, peer);
  connect("192.0.2.2", true, peer);
  connect("192.0.2.1", true);
  const ConnectionId newest = connect("192.0.2.3", true, peer);
  EXPECT_THAT(closed(), ElementsAre(oldest));
  EXPECT_EQ(server.find_connection(peer), newest);
}

}  // namespace
}  // namespace dagferry::test
