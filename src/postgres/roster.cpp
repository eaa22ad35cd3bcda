#include "postgres/roster.hpp"

#include "base/backoff.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "postgres/journal.hpp"

namespace dagferry::postgres {
namespace {

constexpr Duration command_timeout = std::chrono::seconds(8);
constexpr Duration answer_interval = std::chrono::milliseconds(50);

std::int64_t number_of(Condition condition) { return std::to_underlying(condition); }

}  // namespace

Result<std::vector<FleetNode>> Roster::nodes() {
  std::vector<FleetNode> nodes;
  NodeId last = 0;
  TRY(fleet_->pool().run(
      "SELECT nodes.id, host, nodes.peer, version, (extract(epoch FROM seen) * 1000)::bigint, "
      "nodes.id IN (TABLE live_nodes), "
      "coalesce(condition, $2), count(transfers.id) FROM nodes LEFT JOIN transfers ON node = "
      "nodes.id AND finished = 0 "
      "WHERE nodes.id = $1 OR (is_serving AND seen > now() - interval '1 day') GROUP BY nodes.id, "
      "7 ORDER BY host, nodes.id",
      {fleet_->node(), number_of(Condition::waiting)}, [&](const Row& row) {
        if (std::exchange(last, row.integer(0)) != row.integer(0)) {
          nodes.push_back({escape(row.text(1)), escape(row.text(2)), escape(row.text(3)),
                           Time(Time::duration(row.integer(4))), row.flag(5),
                           last == fleet_->node()});
        }
        if (row.count(7) > 0)
          nodes.back()
              .transfers[row.flag(5) ? static_cast<Condition>(row.count(6)) : Condition::stalled] +=
              row.count(7);
      }));
  return nodes;
}

Result<void> Roster::describe_self(const std::string& peer, bool is_serving) {
  TRY(fleet_->pool().run("UPDATE nodes SET peer = $2, is_serving = $3 WHERE id = $1",
                         {fleet_->node(), peer, is_serving}));
  return {};
}

Result<void> Roster::publish(const std::map<TransferId, State>& states) {
  std::vector<std::string> ids;
  std::vector<std::int64_t> conditions;
  std::vector<std::string> details;
  for (const auto& [id, state] : states) {
    ids.push_back(id);
    conditions.push_back(number_of(state.condition));
    details.push_back(state.details);
  }
  TRY(
      fleet_->pool().run("UPDATE transfers SET condition = new.condition, state = new.state FROM "
                         "unnest($1, $2, $3) AS new (id, condition, state) "
                         "WHERE transfers.id = new.id",
                         {ids, conditions, details}));
  return {};
}

// In `rest`, $1 is this node.
Result<std::vector<Roster::Foreign>> Roster::select_foreign(std::string_view rest,
                                                            Parameters parameters) {
  const std::string sql = fmt::format(
      "SELECT id, channel, finished, body, (SELECT host FROM nodes WHERE id = node), node IN "
      "(TABLE live_nodes), condition, state "
      "FROM transfers WHERE finished = 0 AND node <> $1 {}",
      rest);
  return fleet_->pool().select(sql.c_str(), parameters, [](const Row& row) {
    Foreign foreign{journal_row_in(row), escape(row.text(4)), row.flag(5)};
    if (!row.bytes(7).empty()) foreign.state = {static_cast<Condition>(row.count(6)), row.text(7)};
    return foreign;
  });
}

Result<std::vector<Roster::Foreign>> Roster::foreign_transfers() {
  return select_foreign("", {fleet_->node()});
}

Result<std::vector<Roster::Foreign>> Roster::foreign_transfers(const std::vector<TransferId>& ids) {
  return select_foreign("AND id = ANY($2)", {fleet_->node(), ids});
}

Result<std::vector<Roster::Foreign>> Roster::overdue_transfers(Time now) {
  return select_foreign("AND deadline < $2 AND node NOT IN (TABLE live_nodes) LIMIT 256",
                        {fleet_->node(), std::int64_t{now.time_since_epoch().count()}});
}

Result<std::vector<TransferId>> Roster::foreign_in_condition(
    const std::vector<Condition>& conditions) {
  std::vector<std::int64_t> wanted;
  std::ranges::transform(conditions, std::back_inserter(wanted), number_of);
  return fleet_->pool().select(
      "SELECT id FROM transfers WHERE finished = 0 AND node <> $1 AND "
      "CASE WHEN node IN (TABLE live_nodes) THEN coalesce(condition, $3) ELSE $4 END = ANY($2)",
      {fleet_->node(), wanted, number_of(Condition::waiting), number_of(Condition::stalled)},
      [](const Row& row) { return row.text(0); });
}

Result<std::string> Roster::ask(const TransferId& transfer, std::string_view action) {
  Pool& pool = fleet_->pool();
  const std::int64_t id = random_number();
  TRY(
      pool.run("INSERT INTO commands SELECT $1, node, id, $3 FROM transfers WHERE id = $2 ON "
               "CONFLICT DO NOTHING",
               {id, transfer, action}));
  std::optional<std::string> answer;
  const auto take = [&answer](const Row& row) {
    if (row.flag(0)) answer = row.text(1);
  };
  for (Duration waited{}; !answer && waited < command_timeout; waited += answer_interval) {
    std::this_thread::sleep_for(answer_interval);
    TRY(pool.run("SELECT answer IS NOT NULL, answer FROM commands WHERE id = $1", {id}, take));
  }
  TRY(pool.run("DELETE FROM commands WHERE id = $1 RETURNING answer IS NOT NULL, answer", {id},
               take));
  if (answer) return *answer;
  return fail(ErrorCode::timeout, "the node that runs transfer {} did not answer within {}",
              transfer, format_duration(command_timeout));
}

Result<std::vector<Roster::Command>> Roster::take_commands() {
  std::vector<Command> commands;
  TRY(fleet_->pool().try_once([&](Connection& connection) -> Result<void> {
    TRY(
        connection.run("UPDATE commands SET is_taken = true WHERE node = $1 AND NOT is_taken "
                       "RETURNING id, transfer, action",
                       {fleet_->node()}, [&commands](const Row& row) {
                         commands.push_back({row.integer(0), row.text(1), row.text(2)});
                       }));
    return {};
  }));
  return commands;
}

Result<void> Roster::answer(const Command& command, const std::string& answer) {
  TRY(fleet_->pool().run("UPDATE commands SET answer = $2 WHERE id = $1", {command.id, answer}));
  return {};
}

}  // namespace dagferry::postgres
