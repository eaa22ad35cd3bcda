#include "node/fleet/fleet_agent.hpp"

#include "base/backoff.hpp"
#include "node/core.hpp"
#include "node/fleet/foreign_transfers.hpp"
#include "node/start_thread.hpp"
#include "node/steering.hpp"

namespace dagferry::detail {
namespace {

// It only looks at a number in memory.
constexpr Duration follow_interval = std::chrono::milliseconds(50);
constexpr Duration report_interval = std::chrono::milliseconds(500);
constexpr int reports_per_overdue_check = 4;

}  // namespace

FleetAgent::FleetAgent(Core& core) : core_(&core), roster_(*core.repo().fleet()) {}

Result<std::unique_ptr<FleetAgent>> FleetAgent::start(Core& core, std::int64_t loaded_revision) {
  auto agent = std::make_unique<FleetAgent>(core);
  agent->following_ =
      TRY(start_thread(std::bind_front(&FleetAgent::follow_until, agent.get(), loaded_revision)));
  agent->reporting_ = TRY(start_thread(std::bind_front(&FleetAgent::report_until, agent.get())));
  return agent;
}

void FleetAgent::follow_until(std::int64_t loaded_revision, const std::stop_token& stop) {
  const postgres::Fleet& fleet = *core_->repo().fleet();
  while (sleep_unless_stopped(follow_interval, stop)) {
    const std::int64_t revision = fleet.revision();
    if (revision == loaded_revision || !fleet.is_current()) continue;
    if (const Result<void> loaded = core_->load_shares()) {
      loaded_revision = revision;
    } else {
      core_->served().notify(loaded.error().message);
    }
  }
}

// While the catalog is away, there is nobody to tell.
void FleetAgent::report_until(const std::stop_token& stop) {
  for (int count = 0; sleep_unless_stopped(report_interval, stop);
       count = (count + 1) % reports_per_overdue_check) {
    if (!core_->repo().fleet()->is_current() || !core_->running_network()) continue;
    std::ignore = carry_out_commands();
    std::ignore = report();
    if (count == 0 && !core_->served().empty()) std::ignore = end_overdue_foreign(core_->repo());
  }
}

Result<void> FleetAgent::report() {
  const std::shared_ptr<Network> network = core_->running_network();
  if (const bool is_serving = !core_->served().empty(); is_serving_ != is_serving) {
    TRY(roster_.describe_self(network->peer_id().to_string(), is_serving));
    is_serving_ = is_serving;
  }
  std::map<TransferId, postgres::Roster::State> states;
  network->call([&states](Network::Parts& parts, Instant) {
    parts.transfers.for_each([&states](const transfer::Transfer& transfer) {
      if (transfer.is_journaled() && transfer.is_saved())
        states.emplace_hint(states.end(), transfer.id(), state_of(transfer));
    });
  });
  std::map<TransferId, postgres::Roster::State> changed = states;
  std::erase_if(changed, [this](const auto& one) {
    return states_.contains(one.first) && states_.at(one.first) == one.second;
  });
  if (!changed.empty()) TRY(roster_.publish(changed));
  states_ = std::move(states);
  return {};
}

Result<void> FleetAgent::carry_out_commands() {
  for (const postgres::Roster::Command& command : TRY(roster_.take_commands())) {
    const Result<void> done = steer(*core_, command.transfer, command.action);
    // Whoever asked looks at the transfer next.
    TRY(report());
    TRY(roster_.answer(command, encode_answer(done)));
  }
  return {};
}

}  // namespace dagferry::detail
