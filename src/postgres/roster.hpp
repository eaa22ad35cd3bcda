#pragma once

#include <map>

#include "dagferry/diagnostics.hpp"
#include "postgres/fleet.hpp"
#include "storage/journal.hpp"

namespace dagferry::postgres {

// What the nodes of a fleet tell each other of themselves and their transfers. They do so only
// through the catalog. Safe to use from several threads.
class Roster {
 public:
  struct State {
    Condition condition = Condition::waiting;
    // The roster does not look into it.
    std::string details;

    bool operator==(const State&) const = default;
  };

  // An unfinished transfer of another node.
  struct Foreign {
    storage::JournalRow row;
    std::string host;
    bool is_node_live = false;
    // Nothing until the node has published one.
    std::optional<State> state;
  };

  struct Command {
    std::int64_t id = 0;
    TransferId transfer;
    std::string action;
  };

  // `fleet` must outlive it.
  explicit Roster(Fleet& fleet) : fleet_(&fleet) {}

  // Those that serve or were serving when they fell silent, and this one.
  Result<std::vector<FleetNode>> nodes();
  Result<void> describe_self(const std::string& peer, bool is_serving);

  Result<void> publish(const std::map<TransferId, State>& states);
  Result<std::vector<Foreign>> foreign_transfers();
  Result<std::vector<Foreign>> foreign_transfers(const std::vector<TransferId>& ids);
  // Those of nodes that are gone count as stalled.
  Result<std::vector<TransferId>> foreign_in_condition(const std::vector<Condition>& conditions);
  // A few whose deadlines have passed while their nodes were gone.
  Result<std::vector<Foreign>> overdue_transfers(Time now);

  // Has the transfer's node carry out an action, and waits for its answer.
  Result<std::string> ask(const TransferId& transfer, std::string_view action);
  Result<std::vector<Command>> take_commands();
  Result<void> answer(const Command& command, const std::string& answer);

 private:
  Result<std::vector<Foreign>> select_foreign(std::string_view rest, Parameters parameters);

  Fleet* fleet_;
};

}  // namespace dagferry::postgres
