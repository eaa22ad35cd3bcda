#pragma once

#include "proto/datatransfer/vouchers.hpp"
#include "simulation/common.hpp"

namespace dagferry::test {

using Occasion = Validator::Occasion;
using datatransfer::Message;

inline Result<void> pause(Peer& peer, const TransferId& id) {
  return peer.command(id, [](auto& channel, const auto& reply, Instant now) {
    channel.pause(std::nullopt, reply, now);
  });
}
inline Result<void> resume(Peer& peer, const TransferId& id) {
  return peer.command(
      id, [](auto& channel, const auto& reply, Instant now) { channel.resume(reply, now); });
}
inline Result<void> restart(Peer& peer, const TransferId& id) {
  return peer.command(
      id, [](auto& channel, const auto& reply, Instant now) { channel.restart(reply, now); });
}
inline Result<void> cancel(Peer& peer, const TransferId& id) {
  return peer.command(
      id, [](auto& channel, const auto& reply, Instant now) { channel.cancel(reply, now); });
}

// The peer's latest transfer.
inline TransferInfo latest(const Peer& peer) {
  const std::vector<TransferInfo> all = peer.all_transfers();
  return all.empty() ? TransferInfo() : all.back();
}

// Runs until it has no live transfer. The latest one's status, with its error.
inline std::string settle_down(Simulation& simulation, const Peer& peer, Duration limit = 3h) {
  simulation.run_until([&] { return peer.transfers.size() == 0; }, limit);
  const TransferInfo info = latest(peer);
  std::string text(to_string(info.status));
  if (info.error)
    text += fmt::format(" ({}): {}", to_string(info.error->code), info.error->message);
  return text;
}

inline std::vector<std::string> events_of(const TransferInfo& transfer) {
  std::vector<std::string> names;
  names.reserve(transfer.timeline.size());
  for (const TimelineEntry& entry : transfer.timeline) names.emplace_back(to_string(entry.event));
  return names;
}

// Two peers and a DAG of about 4 MiB, which takes seconds to cross. The parameter is true for a
// pull.
class Channels : public testing::TestWithParam<bool> {
 protected:
  explicit Channels(Weather weather = {.bytes_per_second = mebibyte},
                    Limits limits = {.send_budget_per_peer = 256 << 10})
      : simulation(weather),
        initiator(&simulation.add<Peer>(machine(limits))),
        responder(&simulation.add<Peer>(machine(limits))) {}

  static bool is_pull() { return GetParam(); }
  Peer& sender() { return is_pull() ? *responder : *initiator; }
  Dag& received() { return is_pull() ? options.disk->dag() : responder->pushed(root).dag(); }

  Fetch& open() { return open(*responder); }
  Fetch& open(Endpoint& peer) {
    return is_pull() ? initiator->fetch(peer, root, options) : initiator->push(peer, root, options);
  }

  void run_until_received(std::size_t blocks) {
    ASSERT_TRUE(simulation.run_until([&] { return received().size() >= blocks; }));
  }

  void expect_completion() {
    EXPECT_EQ(settle_down(simulation, *initiator), "Completed");
    EXPECT_EQ(settle_down(simulation, *responder, 1min), "Completed");
    EXPECT_EQ(received().size(), sender().dag().size());
    EXPECT_TRUE(comes_to_rest(simulation, *initiator, *responder));
  }

  void expect_standstill(Duration duration) {
    simulation.run_for(5s);
    const std::size_t before = received().size();
    simulation.run_for(duration);
    EXPECT_EQ(received().size(), before);
    EXPECT_LT(before, sender().dag().size());
    EXPECT_THAT(initiator->stack.audit(), IsEmpty());
    EXPECT_THAT(responder->stack.audit(), IsEmpty());
  }

  std::shared_ptr<Machine> machine(const Limits& limits) {
    return std::make_shared<Machine>(Machine{limits, hooks, {{test_voucher_type, terms}}});
  }

  std::shared_ptr<Hooks> hooks = std::make_shared<Hooks>();
  std::shared_ptr<Terms> terms = std::make_shared<Terms>();
  Simulation simulation;
  Peer* initiator;
  Peer* responder;
  Cid root = sender().dag().add_tree(256, 16 << 10);
  FetchOptions options{.protocol = Protocol::data_transfer, .monitor = {}, .detached = true};
};

inline std::string direction_name(const testing::TestParamInfo<bool>& is_pull) {
  return is_pull.param ? "pull" : "push";
}

}  // namespace dagferry::test
