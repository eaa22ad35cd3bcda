#pragma once

#include "support/check.hpp"
#include "support/simulated_peers.hpp"

namespace dagferry::test {

using graphsync::Status;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Action = Verdict::Action;
using Kind = Event::Kind;

inline constexpr std::size_t mebibyte = 1 << 20;

inline std::string finish(Simulation& simulation, const Fetch& fetch, Duration limit = 10min) {
  simulation.run_until([&] { return fetch.done(); }, limit);
  return fetch.result();
}

inline void run_to_block(Simulation& simulation, const Fetch& fetch, std::uint64_t blocks) {
  ASSERT_TRUE(simulation.run_until([&] { return fetch.progress.blocks >= blocks; }));
}

inline bool comes_to_rest(Simulation& simulation, const Peer& a, const Peer& b) {
  return simulation.run_until([&] { return a.is_at_rest() && b.is_at_rest(); }, 1min);
}

}  // namespace dagferry::test
