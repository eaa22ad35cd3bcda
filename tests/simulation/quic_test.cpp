// The QUIC transport by itself, and under transfers, on a network that does its worst.
#include "base/random.hpp"
#include "simulation/channels.hpp"
#include "support/udp_network.hpp"

namespace dagferry::test {
namespace {

using Datagram = UdpNetwork::Datagram;

// Speaks a protocol that carries any bytes.
class Talker final : public Endpoint, net::Protocol {
 public:
  struct Stream {
    Bytes received;
    std::size_t sent_bytes = 0;
    bool ended = false;
    std::string error;
  };

  explicit Talker(Simulation& /*simulation*/, net::PrivateKey key = net::PrivateKey::generate())
      : Endpoint(std::move(key)) {
    host.add_protocol(*this);
  }

  net::StreamRef say(net::ConnectionId connection, const Bytes& bytes) {
    const net::StreamRef stream = must(host.open_stream(connection, *this));
    host.write(stream, SharedBytes(Bytes(bytes)));
    return stream;
  }

  // If not, it returns no credit.
  bool reads = true;
  bool echoes = false;
  std::map<net::StreamRef, Stream> streams;
  std::map<net::ConnectionId, std::string> losses;

 private:
  [[nodiscard]] std::string_view name() const override { return "/talk"; }
  void on_accepted(net::StreamRef stream, Instant /*now*/) override { streams[stream]; }
  void on_data(net::StreamRef stream, ByteView data, Instant now) override {
    append(streams[stream].received, data);
    if (reads) host.release_credit(stream, data.size(), now);
    if (echoes) host.write(stream, Buffer::copy_of(data));
  }
  void on_ended(net::StreamRef stream, Instant /*now*/) override {
    streams[stream].ended = true;
    host.close_stream(stream);
  }
  void on_failed(net::StreamRef stream, const Error& error, Instant /*now*/) override {
    streams[stream].error = error.message;
  }
  void on_sent(net::StreamRef stream, std::size_t bytes, Instant /*now*/) override {
    streams[stream].sent_bytes += bytes;
  }
  void on_disconnected(net::ConnectionId connection, const Error& error, Instant /*now*/) override {
    losses[connection] = error.message;
  }
};

class Quic : public testing::Test {
 protected:
  net::ConnectionId dial(Endpoint& from, const std::string& address) {
    net::ConnectionId id = 0;
    simulation.act(from, [&] {
      id = must(from.host.connect(must(net::Multiaddr::parse(address)), simulation.now()));
    });
    return id;
  }

  net::ConnectionId connect() {
    const net::ConnectionId id = dial(client, server.address());
    EXPECT_TRUE(simulation.run_until(
        [&] { return client.host.connection(id) && server.host.find_connection(client.id); }, 15s));
    return id;
  }

  net::StreamRef say(net::ConnectionId connection, const Bytes& bytes) {
    net::StreamRef stream;
    simulation.act(client, [&] { stream = client.say(connection, bytes); });
    return stream;
  }

  // Why the client's connection ended.
  std::string await_loss(net::ConnectionId id, Duration limit) {
    simulation.run_until([&] { return client.losses.contains(id); }, limit);
    return client.losses.contains(id) ? client.losses.at(id) : "still there";
  }

  static Bytes noise(std::size_t size) {
    Bytes bytes(size);
    random_bytes(bytes);
    return bytes;
  }

  Simulation simulation;
  UdpNetwork udp{simulation, {.delay = 10ms}};
  Talker& client = udp.attach(simulation.add<Talker>());
  Talker& server = udp.attach(simulation.add<Talker>());
};

TEST_F(Quic, MoreStreamsThanAllowedAtOnceGetThroughLossRepeatsAndReordering) {
  udp.weather = {.delay = 10ms,
                 .jitter = 20ms,
                 .lost_percent = 10,
                 .repeated_percent = 10,
                 .datagram_bytes_max = 1232};
  server.host.set_limits({.streams = 4});
  server.echoes = true;
  const net::ConnectionId id = connect();
  std::map<net::StreamRef, Bytes> said;
  for (std::size_t count = 0; count < 40; ++count) {
    const Bytes bytes = noise(count == 7 ? 600'000 : count * 300);
    const net::StreamRef stream = say(id, bytes);
    simulation.act(client, [&] { client.host.close_stream(stream); });
    said[stream] = bytes;
  }
  const auto is_open = [](const auto& one) { return !one.second.ended; };
  ASSERT_TRUE(simulation.run_until([&] {
    EXPECT_LE(std::ranges::count_if(server.streams, is_open), 4);
    return client.host.connection(id) == nullptr || client.host.connection(id)->is_idle();
  }));
  for (const auto& [stream, bytes] : said) {
    EXPECT_EQ(client.streams[stream].error, "");
    EXPECT_TRUE(client.streams[stream].received == bytes);
    EXPECT_EQ(client.streams[stream].sent_bytes, bytes.size());
  }
  simulation.run_for(10s);
  EXPECT_EQ(client.host.link_stats(id).unacknowledged_bytes, 0U);
}

TEST_F(Quic, AStreamThatIsNotReadGetsOneWindowAndHoldsUpNoOther) {
  server.reads = false;
  const net::ConnectionId id = connect();
  for (int count = 0; count < 12; ++count) say(id, Bytes(mebibyte));
  simulation.run_for(20s);
  ASSERT_EQ(server.streams.size(), 12U);
  for (const auto& [stream, state] : server.streams) {
    EXPECT_LE(state.received.size(), net::stream_window_bytes_initial);
    EXPECT_GE(state.received.size(), net::stream_window_bytes_initial - 100);
  }
  const net::StreamRef stream = server.streams.begin()->first;
  EXPECT_EQ(client.host.send_credit({id, stream.id}), 0U);

  const net::LinkStats before = client.host.link_stats(id);
  simulation.act(server, [&] { server.host.release_credit(stream, 50'000, simulation.now()); });
  simulation.run_for(1s);
  const net::LinkStats after = client.host.link_stats(id);
  EXPECT_NEAR(after.credited_bytes - before.credited_bytes, 50'000, 100);
  EXPECT_NEAR(after.acknowledged_bytes - before.acknowledged_bytes, 50'000, 100);
}

TEST_F(Quic, AResetFromEitherEndFreesTheStreamsPlace) {
  server.host.set_limits({.streams = 1});
  const net::ConnectionId id = connect();
  for (std::size_t count = 1; count <= 6; ++count) {
    const net::StreamRef ours = say(id, Bytes(mebibyte));
    ASSERT_TRUE(simulation.run_until([&] { return server.streams.size() == count; }, 1s));
    const net::StreamRef theirs = server.streams.rbegin()->first;
    const bool is_ours = count % 2 == 0;
    Talker& resetter = is_ours ? client : server;
    simulation.act(resetter, [&] { resetter.host.reset_stream(is_ours ? ours : theirs); });
    simulation.run_for(1s);
    EXPECT_EQ((is_ours ? server.streams[theirs] : client.streams[ours]).error,
              "the peer reset the stream");
    EXPECT_EQ(client.host.link_stats(id).unacknowledged_bytes, 0U);
  }
}

TEST_F(Quic, ForgetsStreamsThatAreResetBeforeTheirFirstByteLeaves) {
  const net::ConnectionId id = connect();
  // More than the 4,096 resets that a peer may leave unanswered.
  for (int round = 0; round < 150; ++round) {
    simulation.act(client, [&] {
      for (int count = 0; count < 32; ++count) client.host.reset_stream(client.say(id, Bytes(1)));
    });
    simulation.run_for(1s);
    ASSERT_TRUE(client.losses.empty());
  }
}

TEST_F(Quic, RefusesAnotherPeerThanTheOneDialled) {
  const auto id = dial(client, server.location + "/p2p/" + simulation.add<Talker>().id.to_string());
  EXPECT_THAT(await_loss(id, 100ms), HasSubstr("but " + server.id.to_string() + " answers there"));
  simulation.run_for(100ms);
  EXPECT_EQ(server.host.connection_count(), 0U);
}

TEST_F(Quic, AClosedPortIsNoticedWithinASecond) {
  server.host.stop_listening();
  EXPECT_EQ(await_loss(dial(client, server.address()), 1s), "Connection refused");
}

TEST_F(Quic, AnIdleConnectionStaysAndASilentOneEnds) {
  const net::ConnectionId id = connect();
  udp.weather.lost_percent = 10;
  EXPECT_EQ(await_loss(id, 10min), "still there");
  udp.silence_connections();
  EXPECT_THAT(await_loss(id, 2 * net::keepalive_interval), HasSubstr("did not answer a ping"));

  const net::ConnectionId next = connect();
  simulation.act(client, [&] { client.host.shorten_keepalive(next, 4s, never); });
  EXPECT_EQ(await_loss(next, 1min), "still there");
  udp.silence_connections();
  EXPECT_THAT(await_loss(next, 4s), HasSubstr("did not answer a ping"));
}

TEST_F(Quic, APeerThatHasRestartedSaysSoAtOnce) {
  // Each connection chooses at random whether its packets have the fixed bit.
  std::vector<net::ConnectionId> connections(12);
  std::ranges::generate(connections, [this] { return connect(); });
  simulation.run_for(1s);
  simulation.kill(server);
  udp.attach(simulation.add<Talker>(must(net::PrivateKey::decode(server.host.key().encoded()))));
  for (const net::ConnectionId id : connections) {
    simulation.act(client, [&] { client.host.shorten_keepalive(id, 1s, never); });
    EXPECT_EQ(await_loss(id, 25ms), "the peer no longer knows the connection");
  }
}

TEST_F(Quic, AllConnectionsShareTheMemoryForWhatIsUnacknowledged) {
  udp.weather.delay = 100ms;
  udp.memory = {.unacknowledged = {.each = 200'000, .in_all = 300'000, .always = 20'000}};
  Talker& sender = udp.attach(simulation.add<Talker>());
  std::vector<net::ConnectionId> connections(4);
  std::ranges::generate(connections, [&] { return dial(sender, server.address()); });
  simulation.run_for(1s);
  std::vector<net::StreamRef> streams;
  for (const net::ConnectionId id : connections)
    simulation.act(sender, [&] { streams.push_back(sender.say(id, Bytes(mebibyte))); });
  std::uint64_t most = 0;
  ASSERT_TRUE(simulation.run_until([&] {
    std::uint64_t sum = 0;
    for (const net::ConnectionId id : connections)
      sum += sender.host.link_stats(id).unacknowledged_bytes;
    most = std::max(most, sum);
    return std::ranges::all_of(
        streams, [&](net::StreamRef one) { return sender.streams[one].sent_bytes == mebibyte; });
  }));
  EXPECT_GE(most, 290'000U);
  EXPECT_LE(most, 300'000U + 4 * 22'000U);
}

TEST_F(Quic, AConnectionWhoseGapsTakeTooMuchMemoryEnds) {
  udp.memory = {.held = {.each = 400'000, .in_all = 400'000, .always = 0}};
  const Talker& receiver = udp.attach(simulation.add<Talker>());
  const net::ConnectionId id = dial(client, receiver.address());
  simulation.run_for(1s);
  const net::StreamRef stream = say(id, Bytes(16 * mebibyte));
  ASSERT_TRUE(
      simulation.run_until([&] { return client.streams[stream].sent_bytes > 8 * mebibyte; }));
  EXPECT_THAT(receiver.losses, IsEmpty());
  udp.weather.lost_percent = 10;
  simulation.run_for(1s);
  EXPECT_THAT(receiver.losses,
              ElementsAre(testing::Pair(1, "the peer's packets take too much memory")));
}

TEST_F(Quic, AReturnToAnAddressWhileTheNextIsBeingValidatedCostsAtMostTheConnection) {
  const UdpNetwork::Address home = udp.address_of(client);
  for (Duration away = 0ms; away < 30ms; away += 10ms) {
    // On a narrow path, the search for the MTU is still going on.
    udp.weather.datagram_bytes_max = 1200;
    const net::ConnectionId id = connect();
    simulation.run_for(100ms);
    udp.move(client);
    say(id, Bytes(1));
    simulation.run_for(away + 5ms);
    udp.move(client, home);
    server.streams.clear();
    say(id, Bytes(100));
    const auto has_arrived = [](const auto& one) { return one.second.received.size() == 100; };
    EXPECT_TRUE(simulation.run_until(
        [&] {
          return std::ranges::any_of(server.streams, has_arrived) || client.losses.contains(id);
        },
        31s));
  }
  EXPECT_THAT(server.losses, testing::Contains(testing::Pair(testing::_, HasSubstr("gave up"))))
      << "ngtcp2 no longer fails an assertion here, so this needs another way to make it";
}

TEST_F(Quic, TheLastBytesBeforeADisconnectArriveDespiteLoss) {
  const net::ConnectionId id = connect();
  simulation.run_for(1s);
  int count = 0;
  udp.filter = [&](const Datagram&) { return ++count > 3; };
  say(id, Bytes(2000));
  simulation.act(client, [&] { client.host.disconnect(id, {ErrorCode::interrupted, "done"}); });
  simulation.run_for(1s);
  ASSERT_EQ(server.streams.size(), 1U);
  EXPECT_EQ(server.streams.begin()->second.received.size(), 2000U);
  EXPECT_THAT(server.losses, ElementsAre(testing::Pair(1, "the peer closed the connection")));
}

TEST_F(Quic, DialsAndPunchesLeaveFromTheListeningPort) {
  std::vector<Datagram> sent;
  udp.filter = [&](const Datagram& datagram) {
    sent.push_back(datagram);
    return false;
  };
  simulation.act(server, [&] {
    udp.transport_of(server).punch(udp.address_of(client).to_multiaddr(), simulation.now());
  });
  simulation.run_for(net::punch_time);
  const std::size_t punches = sent.size();
  EXPECT_GE(punches, 25U);
  simulation.run_for(1min);
  EXPECT_EQ(sent.size(), punches);
  for (const Datagram& datagram : sent) {
    EXPECT_EQ(datagram.from, udp.address_of(server));
    EXPECT_EQ(datagram.bytes.size(), 64U);
  }
  udp.filter = nullptr;
  connect();
  EXPECT_EQ(server.host.connections_of(client.id).front()->remote().to_string(), client.location);
}

TEST_F(Quic, HandshakesThatNeverGoOnCostLittleAndKeepNobodyOut) {
  const net::ConnectionId earlier = connect();
  // They hear no answer, as if their addresses were forged.
  Talker& deaf = udp.attach(simulation.add<Talker>());
  std::size_t asked_bytes = 0;
  std::size_t answered_bytes = 0;
  std::size_t retries = 0;
  udp.filter = [&](const Datagram& datagram) {
    if (datagram.from == udp.address_of(deaf)) asked_bytes += datagram.bytes.size();
    if (datagram.to == udp.address_of(deaf)) answered_bytes += datagram.bytes.size();
    if (datagram.to == udp.address_of(client) && datagram.bytes.front() >= 0xf0) ++retries;
    return datagram.to != udp.address_of(deaf);
  };
  for (int count = 0; count < 100; ++count) dial(deaf, server.address());
  simulation.run_for(1s);
  EXPECT_EQ(server.host.connection_count(), 1U + 32U);

  const net::ConnectionId later = dial(client, server.address());
  simulation.run_for(100ms);
  EXPECT_NE(client.host.connection(later), nullptr);
  EXPECT_EQ(retries, 1U);
  simulation.run_for(40s);
  EXPECT_EQ(server.host.connection_count(), 2U);
  EXPECT_NE(client.host.connection(earlier), nullptr);
  EXPECT_LE(answered_bytes, 3 * asked_bytes);
}

TEST_F(Quic, APeerBeyondTheLimitIsToldSo) {
  server.host.set_limits({.connections = 1});
  const net::ConnectionId busy = connect();
  say(busy, Bytes(1));
  simulation.run_for(1s);
  EXPECT_EQ(await_loss(dial(client, server.address()), 100ms), "the peer refused the connection");
  EXPECT_EQ(await_loss(busy, 1s), "still there");
}

TEST_F(Quic, NoiseGetsNoLargerAnswerAndDisturbsNoConnection) {
  const net::ConnectionId id = connect();
  simulation.run_for(5s);
  std::size_t answered_bytes = 0;
  udp.filter = [&](const Datagram& datagram) {
    answered_bytes += datagram.bytes.size();
    return false;
  };
  for (std::size_t size = 1; size < 1400; ++size) {
    udp.send({udp.address_of(client), udp.address_of(server), noise(size)});
    simulation.run_for(1ms);
  }
  EXPECT_LT(answered_bytes, 1400U * 100);
  udp.filter = nullptr;
  EXPECT_EQ(await_loss(id, 1min), "still there");
  EXPECT_EQ(server.host.connection_count(), 1U);
}

class OverQuic : public Channels {
 protected:
  OverQuic() {
    udp.attach(*initiator);
    udp.attach(*responder);
  }

  void expect_completion_after(std::uint32_t restarts, const Fetch& transfer) {
    expect_completion();
    EXPECT_EQ(transfer.ended().restarts, restarts);
    EXPECT_EQ(simulation.cable_count(), 0U);
  }

  UdpNetwork udp{simulation, {.delay = 10ms, .bytes_per_second = mebibyte}};
};
INSTANTIATE_TEST_SUITE_P(, OverQuic, testing::Bool(), direction_name);

TEST_P(OverQuic, LossAndReorderingCauseNoRestart) {
  udp.weather = {.delay = 10ms, .jitter = 10ms, .lost_percent = 5, .repeated_percent = 2};
  expect_completion_after(0, open());
}

TEST_P(OverQuic, AFrozenLinkIsNoticedWithinAnIntervalAndACheck) {
  options.monitor.stall_interval = 10s;
  const Fetch& transfer = open();
  run_until_received(50);
  udp.silence_connections();
  const auto has_stalled = [&] { return transfer.progress.phase == Phase::stalled; };
  EXPECT_FALSE(simulation.run_until(has_stalled, 9s));
  EXPECT_TRUE(simulation.run_until(has_stalled, 2500ms));
  expect_completion_after(1, transfer);
}

TEST_P(OverQuic, ALongPauseAndOurOwnSlowDiskAreNoStalls) {
  root = sender().dag().add_tree(1024, 16 << 10);
  const Fetch& transfer = open();
  for (Peer* peer : {initiator, responder}) {
    run_until_received(received().size() + 20);
    must(pause(*peer, latest(*peer).id));
    expect_standstill(10min);
    must(resume(*peer, latest(*peer).id));
    run_until_received(received().size() + 20);
    peer->disk_delay = 4min;
    simulation.run_for(3min);
    peer->disk_delay = {};
    simulation.run_for(61s);
  }
  EXPECT_EQ(finish(simulation, transfer), "completed");
  EXPECT_EQ(transfer.ended().restarts, 0U);
}

TEST_P(OverQuic, LargeBlocksOnASlowLinkCauseNoRestart) {
  udp.weather.bytes_per_second = 20 << 10;
  options.monitor.stall_interval = responder->machine->monitor.stall_interval = 5s;
  root = sender().dag().add_tree(2, mebibyte);
  const Fetch& transfer = open();
  EXPECT_EQ(finish(simulation, transfer, 130s), "completed");
  EXPECT_EQ(transfer.ended().restarts, 0U);
}

TEST_P(OverQuic, TheDialersNewAddressCausesNoRestart) {
  const Fetch& transfer = open();
  for (const std::size_t blocks : {50, 100, 150}) {
    run_until_received(blocks);
    udp.move(*initiator);
  }
  EXPECT_EQ(finish(simulation, transfer, 10s), "completed");
  expect_completion_after(0, transfer);
}

TEST_P(OverQuic, AKillOfEachSideChangesNothing) {
  open();
  for (Peer** victim : {&responder, &initiator}) {
    run_until_received(received().size() + 50);
    *victim = &udp.attach((*victim)->reboot(3s));
  }
  expect_completion();
}

}  // namespace
}  // namespace dagferry::test
