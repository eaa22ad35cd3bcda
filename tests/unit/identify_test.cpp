#include "net/protocols/identify.hpp"

#include "support/check.hpp"
#include "support/simulation.hpp"

namespace dagferry::test {
namespace {

struct Identifiable : Endpoint {
  Identifiable(Simulation& /*simulation*/, const std::string& agent) : identify(host, agent) {
    host.add_protocol(identify);
  }

  net::Identify identify;
};

TEST(Identify, BothEndsOfANewConnectionLearnOfEachOtherAndRemember) {
  Simulation simulation;
  auto& dialer = simulation.add<Identifiable>("one");
  auto& listener = simulation.add<Identifiable>("two");
  const std::vector listening{net::Multiaddr::tcp("::1", 7),
                              must(net::Multiaddr::parse("/dns/a/udp/8/quic-v1"))};
  listener.identify.set_listen_addresses(listening);
  Cable& cable = simulation.connect(dialer, listener);
  simulation.run_for(1s);
  EXPECT_TRUE(dialer.host.connection(cable.dialer_end())->is_idle());
  simulation.reset(cable);
  simulation.run_for(1s);

  const net::PeerInfo* known = dialer.host.address_book().find(listener.id);
  ASSERT_NE(known, nullptr);
  EXPECT_EQ(known->agent, "two");
  EXPECT_EQ(known->addresses, listening);
  EXPECT_THAT(known->protocols, testing::ElementsAre("/ipfs/id/1.0.0"));
  known = listener.host.address_book().find(dialer.id);
  ASSERT_NE(known, nullptr);
  EXPECT_EQ(known->observed, net::Multiaddr::tcp("127.0.0.1", 1));
}

TEST(AddressBook, BoundsEachEntryAndForgetsTheOldest) {
  using net::AddressBook;
  const auto peer = [](std::size_t number) {
    return net::PeerId::of_key(as_bytes(std::to_string(number)));
  };
  AddressBook book;
  for (std::size_t number = 0; number < AddressBook::peers_max; ++number)
    book.put(peer(number), {});
  const std::string huge(1000, 'a');
  net::PeerInfo info{huge, std::vector<std::string>(1000, "/p"),
                     std::vector(1000, net::Multiaddr::tcp("::1", 1)),
                     must(net::Multiaddr::parse("/dns/" + huge))};
  info.protocols.front() = huge;
  book.put(peer(0), info);
  book.put(peer(AddressBook::peers_max), {});

  EXPECT_EQ(book.find(peer(1)), nullptr);
  const net::PeerInfo* kept = book.find(peer(0));
  ASSERT_NE(kept, nullptr);
  EXPECT_EQ(kept->agent.size(), AddressBook::entry_bytes_max);
  EXPECT_EQ(kept->protocols, std::vector<std::string>(AddressBook::protocols_max, "/p"));
  EXPECT_EQ(kept->addresses.size(), AddressBook::addresses_max);
  EXPECT_EQ(kept->observed, std::nullopt);
}

}  // namespace
}  // namespace dagferry::test
