// Relays and hole punching, between peers behind simulated NATs.
#include "net/address.hpp"
#include "net/relay/nat_traversal.hpp"
#include "net/relay/relay_server.hpp"
#include "simulation/common.hpp"

namespace dagferry::test {
namespace {

// Gives a peer what a node has for NATs.
struct Home {
  Home(Simulation& simulation, int number, Nat kind) : peer(&simulation.add<Peer>()) {
    peer->nat = kind;
    peer->ip = fmt::format("11.0.0.{}", number);
    peer->location = net::Multiaddr::tcp(peer->ip, 1).to_string();
    peer->host.add_protocol(identify);
    must(peer->host.listen(net::Multiaddr::tcp("0.0.0.0", 1)));
    identify.set_listen_addresses(
        {net::Multiaddr::tcp(kind == Nat::none ? peer->ip : "192.168.0.2", 1)});
  }

  static std::time_t calendar_time() { return 0; }

  Peer* peer;
  net::Identify identify{peer->host, "test"};
  net::NatTraversal nat{peer->host, identify, {noise_credentials(peer->host.key()), calendar_time}};
  net::RelayServer relay{peer->host, identify, calendar_time};
  std::shared_ptr<const net::Reservation> reservation;
};

struct NatScene {
  NatScene(Nat sender_nat, Nat receiver_nat, net::RelayServer::Config config = {},
           std::uint64_t seed = 1)
      : simulation({.seed = seed, .delay = 10ms, .bytes_per_second = mebibyte}),
        sender(simulation, 2, sender_nat),
        receiver(simulation, 3, receiver_nat) {
    middle.relay.start(std::move(config), simulation.now());
    reserve(sender);
  }

  void reserve(Home& home) {
    const net::Multiaddr relay = must(net::Multiaddr::parse(middle.peer->address()));
    home.peer->location = net::circuit_through(relay).to_string();
    simulation.act(*home.peer, [&] {
      home.reservation = home.nat.reservations().reserve(relay, false, [] {});
    });
    simulation.run_until([&] { return home.reservation->state().has_value(); });
  }

  Fetch& fetch(std::size_t mebibytes, std::uint32_t max_restarts = 0) const {
    const Cid root = sender.peer->dag().add_tree(mebibytes * 16, 64 << 10);
    return receiver.peer->fetch(
        *sender.peer, root,
        {.protocol = Protocol::automatic, .monitor = {.max_restarts = max_restarts}});
  }

  [[nodiscard]] std::uint64_t carried() const { return middle.relay.stats().carried_bytes; }

  Simulation simulation;
  Home middle{simulation, 1, Nat::none};
  Home sender;
  Home receiver;
};

const net::RelayServer::Config limited_relay{.limit = {120, 128 << 10}};

TEST(Nat, ATransferMovesFromTheRelayToAPunchedConnection) {
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    NatScene scene(Nat::cone, Nat::cone, {}, seed);
    const Fetch& fetch = scene.fetch(4);
    EXPECT_EQ(finish(scene.simulation, fetch), "completed") << seed;
    EXPECT_EQ(fetch.ended().progress.route, Route::direct);
    EXPECT_EQ(fetch.ended().restarts, 0U);
    EXPECT_LT(scene.carried(), mebibyte);
    EXPECT_TRUE(comes_to_rest(scene.simulation, *scene.sender.peer, *scene.receiver.peer));
    EXPECT_EQ(scene.middle.relay.stats().circuits, 0U);
  }
}

TEST(Nat, SymmetricNatsStayOnTheRelay) {
  NatScene scene(Nat::symmetric, Nat::cone);
  const Fetch& fetch = scene.fetch(2);
  EXPECT_EQ(finish(scene.simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().progress.route, Route::relayed);
  EXPECT_EQ(scene.receiver.peer->stats(*scene.sender.peer).route, Route::relayed);
  EXPECT_GT(scene.carried(), 2 * mebibyte);
}

TEST(Nat, ALimitedRelayCarriesNoPayload) {
  for (const auto& [sender, receiver] :
       {std::pair(Nat::cone, Nat::cone), std::pair(Nat::symmetric, Nat::none)}) {
    NatScene scene(sender, receiver, limited_relay);
    const Fetch& fetch = scene.fetch(1);
    EXPECT_EQ(finish(scene.simulation, fetch), "completed");
    EXPECT_EQ(fetch.ended().progress.route, Route::direct);
    EXPECT_LT(scene.carried(), 4096U);
  }
}

TEST(Nat, WithNoWayTheErrorComesWithinThirtySeconds) {
  NatScene scene(Nat::symmetric, Nat::symmetric, limited_relay);
  EXPECT_THAT(finish(scene.simulation, scene.fetch(1), 30s), HasSubstr("Run 'dagferry relay"));
  scene.simulation.run_for(1s);
  EXPECT_EQ(scene.middle.relay.stats().circuits, 0U);
}

TEST(Nat, TheRelayMayDieAfterThePunch) {
  NatScene scene(Nat::cone, Nat::cone);
  const Fetch& fetch = scene.fetch(4);
  ASSERT_TRUE(scene.simulation.run_until([&] { return fetch.progress.route == Route::direct; }));
  scene.simulation.kill(*scene.middle.peer);
  EXPECT_EQ(finish(scene.simulation, fetch), "completed");
}

TEST(Nat, AConnectionThatFallsSilentIsPunchedAnew) {
  NatScene scene(Nat::cone, Nat::cone, limited_relay);
  const Fetch& fetch = scene.fetch(4, 3);
  run_to_block(scene.simulation, fetch, 8);
  scene.simulation.cable_of(*scene.receiver.peer).silence();
  EXPECT_EQ(finish(scene.simulation, fetch), "completed");
  EXPECT_EQ(fetch.ended().restarts, 1U);
}

TEST(Nat, AReservationIsRenewedAndOutlivesItsConnection) {
  NatScene scene(Nat::symmetric, Nat::symmetric);
  scene.simulation.run_for(2 * net::RelayServer::reservation_lifetime);
  EXPECT_EQ(scene.simulation.cable_count(), 1U);
  scene.simulation.cable_of(*scene.sender.peer).silence();
  scene.simulation.run_for(1min);
  EXPECT_EQ(finish(scene.simulation, scene.fetch(1)), "completed");

  scene.simulation.kill(*scene.receiver.peer);
  scene.simulation.act(*scene.sender.peer, [&] { scene.sender.reservation = nullptr; });
  scene.simulation.run_for(2min);
  EXPECT_EQ(scene.middle.relay.stats().reservations, 0U);
  EXPECT_THAT(scene.sender.identify.circuits(), IsEmpty());
}

TEST(Nat, ARelayKeepsToItsRate) {
  NatScene scene(Nat::symmetric, Nat::symmetric, {.rate = 100 << 10});
  const Instant start = scene.simulation.now();
  const Fetch& fetch = scene.fetch(2);
  EXPECT_EQ(finish(scene.simulation, fetch), "completed");
  EXPECT_NEAR(std::chrono::duration<double>(fetch.ended_at - start).count(), 21.5, 1.5);
}

TEST(Nat, ARelayEndsACircuitAtItsLimits) {
  for (const net::CircuitLimit limit : {net::CircuitLimit{.seconds = 2}, {.bytes = 600}}) {
    NatScene scene(Nat::symmetric, Nat::symmetric, {.limit = limit});
    scene.fetch(1);
    const auto circuits = [&] { return scene.middle.relay.stats().circuits; };
    ASSERT_TRUE(scene.simulation.run_until([&] { return circuits() == 1; }));
    EXPECT_TRUE(
        scene.simulation.run_until([&] { return circuits() == 0; }, limit.bytes == 0 ? 2s : 1s));
  }
}

}  // namespace
}  // namespace dagferry::test
