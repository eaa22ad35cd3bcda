#pragma once

#include <thread>

#include "postgres/roster.hpp"

namespace dagferry::detail {

class Core;

// Keeps a node of a fleet in step with the others. One thread takes on what they have changed, and
// another tells them of this node's transfers and carries out their commands.
class FleetAgent {
 public:
  // `core` must be a fleet's node, and outlive it.
  static Result<std::unique_ptr<FleetAgent>> start(Core& core, std::int64_t loaded_revision);
  explicit FleetAgent(Core& core);

 private:
  void follow_until(std::int64_t loaded_revision, const std::stop_token& stop);
  void report_until(const std::stop_token& stop);
  Result<void> report();
  Result<void> carry_out_commands();

  Core* core_;
  postgres::Roster roster_;
  // What the catalog has been told.
  std::map<TransferId, postgres::Roster::State> states_;
  std::optional<bool> is_serving_;
  std::jthread following_;
  std::jthread reporting_;
};

}  // namespace dagferry::detail
