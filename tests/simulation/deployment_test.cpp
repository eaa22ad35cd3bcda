// Many channels and many faults at once.
#include "simulation/channels.hpp"
#include "support/random_dag.hpp"

namespace dagferry::test {
namespace {

enum class Temper : std::uint8_t { unreachable, silent, rejecting, slow, healthy };

// A Go deployment once held over 10,000 channels in Requested and 2,500 in Ongoing, for good.
TEST(Deployment, EachOf12500ChannelsCompletesOrFailsWithItsCauseByItsDeadline) {
  constexpr std::size_t peer_count = 25;
  constexpr std::size_t channel_count = 12'500;
  const TempFolder folder;
  Simulation simulation({.delay = 40ms});
  Peer* daemon = &simulation.add<Peer>(std::make_shared<Machine>(Machine{
      .journal = must(repo::SqliteJournal::open(posix_file_system(), folder / "journal.db"))}));
  const auto refusal = std::make_shared<Terms>();
  refusal->answer = [](const auto&, auto) { return Validation{.reason = "no room"}; };

  std::vector<Endpoint*> peers;
  std::map<std::string, Temper> tempers;
  for (std::size_t number = 0; number < peer_count; ++number) {
    const auto temper = static_cast<Temper>(number % 5);
    auto machine = std::make_shared<Machine>(Machine{.served = daemon->served});
    if (temper == Temper::rejecting) machine->validators[datatransfer::own_voucher_type] = refusal;
    Endpoint& peer = temper == Temper::silent ? static_cast<Endpoint&>(simulation.add<Mock>())
                                              : simulation.add<Peer>(machine);
    peer.reachable = temper != Temper::unreachable;
    if (temper == Temper::slow) peer.disk_delay = 30s;

    peers.push_back(&peer);
    tempers[peer.id.to_string()] = temper;
  }
  std::vector<TransferId> ids;
  const Time accept_deadline = daemon->time() + 24h;
  for (std::size_t number = 0; number < channel_count; ++number) {
    const Cid root = daemon->dag().add_tree(3, 200, 16, number + 1);
    const FetchOptions options{
        .protocol = Protocol::data_transfer, .monitor = {.accept_timeout = 24h}, .detached = true};
    const auto open = number % 2 == 0 ? &Peer::fetch : &Peer::push;
    ids.push_back((daemon->*open)(*peers[number % peer_count], root, options).transfer);
  }

  // The first reboot comes while every kind is still under way.
  simulation.run_for(1s);
  ASSERT_GT(daemon->transfers.size(), 10'000U);
  std::size_t reboots = 0;
  for (; daemon->transfers.size() > 0 && reboots < 20; ++reboots) {
    daemon = &daemon->reboot(1min);
    daemon->on_event = [](const Event&) {};
    for (const Duration wait :
         std::initializer_list<Duration>{1s, 10min, reboots == 0 ? 10min : 3h}) {
      simulation.run_for(wait);
      ASSERT_THAT(daemon->stack.audit(), IsEmpty());
    }
    for (const TransferId& id : ids) {
      const transfer::Transfer* live = daemon->transfers.find(id);
      ASSERT_TRUE(live == nullptr || live->record().info.deadline > daemon->time());
    }
  }
  EXPECT_GE(reboots, 8U);

  const std::map<Temper, std::optional<ErrorCode>> causes{
      {Temper::unreachable, ErrorCode::unreachable},
      {Temper::silent, ErrorCode::timeout},
      {Temper::rejecting, ErrorCode::rejected},
      {Temper::slow, std::nullopt},
      {Temper::healthy, std::nullopt}};
  const std::vector<TransferInfo> all = daemon->all_transfers();
  ASSERT_EQ(all.size(), channel_count);
  for (const TransferInfo& transfer : all) {
    const std::optional<ErrorCode> cause = causes.at(tempers.at(transfer.peer));
    SCOPED_TRACE(transfer.error.value_or(Error()).message);
    ASSERT_EQ(transfer.status, cause ? TransferStatus::failed : TransferStatus::completed);
    ASSERT_EQ(transfer.error ? std::optional(transfer.error->code) : std::nullopt, cause);
    ASSERT_LT(must(transfer.finished), accept_deadline + 1s);
    ASSERT_TRUE(cause != ErrorCode::timeout || transfer.finished >= accept_deadline);
  }
  EXPECT_TRUE(daemon->is_at_rest());
}

TEST(Deployment, RandomFaultsAndCommandsLeaveNothingStuck) {
  std::size_t restarts = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    RandomDag random(seed);
    Simulation simulation(
        {seed, 1ms * random.pick(20), 1 + random.pick(3000), 1ms * random.pick(10)});
    const bool is_pull = seed % 2 == 0;
    const Limits limits{.send_budget_per_peer = 300 + random.pick(3000)};
    std::array peers{&simulation.add<Peer>(limits), &simulation.add<Peer>(limits)};
    Peer*& initiator = peers[0];
    Dag& source = peers[is_pull ? 1 : 0]->dag();
    const Cid root = source.add_tree(20 + random.pick(200), 200, 2 + random.pick(8));
    const FetchOptions options{.protocol = Protocol::automatic, .monitor = {}, .detached = true};
    const TransferId id =
        (initiator->*(is_pull ? &Peer::fetch : &Peer::push))(*peers[1], root, options).transfer;
    must(initiator->command(
        id, [](auto& channel, const auto& reply, Instant) { channel.when_saved(reply); }));

    for (std::size_t faults = random.pick(10); faults > 0; --faults) {
      simulation.run_for(simulation.up_to(random.pick(4) == 0 ? 2s : 100ms));
      Peer*& one = peers.at(random.pick(2));
      const std::size_t fault = random.pick(6);
      if (fault < 3)
        std::ignore = std::array{pause, resume, restart}.at(fault)(*one, latest(*one).id);
      if (fault == 3) one = &one->reboot(simulation.up_to(2s));
      if (fault > 3) simulation.break_a_cable(fault == 4);
      for (const Peer* peer : peers) ASSERT_THAT(peer->stack.audit(), IsEmpty());
    }
    for (Peer* peer : peers) {
      for (const TransferInfo& transfer : peer->all_transfers())
        std::ignore = resume(*peer, transfer.id);
    }
    ASSERT_EQ(settle_down(simulation, *initiator, 20min), "Completed");
    const Disk& disk = is_pull ? *options.disk : peers[1]->pushed(root);
    ASSERT_EQ(first_occurrences(disk.written), walk(source, root).cids);
    settle_down(simulation, *peers[1], 61min);
    ASSERT_EQ(peers[1]->transfers.size(), 0U);
    ASSERT_TRUE(comes_to_rest(simulation, *peers[0], *peers[1]));
    restarts += latest(*initiator).restarts;
  }
  EXPECT_GT(restarts, 150U) << "the faults should have hit many transfers";
}

}  // namespace
}  // namespace dagferry::test
