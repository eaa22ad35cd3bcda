#include "commands/commands.hpp"
#include "dagferry/diagnostics.hpp"
#include "dagferry/text.hpp"
#include "ui/transfer_view.hpp"

namespace dagferry::app {
namespace {

using api::calendar_now;
using api::transfer_as_json;

Result<void> list_transfers(const Context& context, const Transfers& transfers) {
  const Time now = calendar_now();
  bool is_first = true;
  TRY(transfers.list(context.arguments.filter, [&](const TransferInfo& transfer) {
    if (context.arguments.json)
      return context.console.print_json(transfer_as_json(transfer, false));
    if (std::exchange(is_first, false)) context.console.print(transfer_table_head());
    context.console.print(transfer_table_row(transfer, now));
  }));
  if (is_first && !context.arguments.json) context.console.tell("No transfers.");
  return {};
}

Result<void> summarise_transfers(const Context& context, const Transfers& transfers) {
  std::map<std::string_view, std::uint64_t> statuses;
  std::map<std::string_view, std::uint64_t> waits;
  TRY(transfers.list(context.arguments.filter, [&](const TransferInfo& transfer) {
    ++statuses[to_string(transfer.status)];
    if (transfer.waiting_on) ++waits[to_string(*transfer.waiting_on)];
  }));
  const Diagnostics diagnostics(context.node);
  const NodeStats totals = diagnostics.totals();
  const std::vector<std::string> faults = diagnostics.check();
  Console& console = context.console;
  if (context.arguments.json) {
    console.print_json(
        {{"statuses", statuses},
         {"waiting_on", waits},
         {"requests", {{"incoming", totals.incoming}, {"outgoing", totals.outgoing}}},
         {"faults", faults}});
    return {};
  }
  for (const auto& [status, count] : statuses)
    console.print(fmt::format("{:>8}  {}", count, status));
  for (const auto& [wait, count] : waits)
    console.print(fmt::format("{:>8}  waiting on {}", count, wait));
  console.print(fmt::format("{:>8}  live requests: {} incoming, {} outgoing",
                            totals.incoming + totals.outgoing, totals.incoming, totals.outgoing));
  console.print(faults.empty()
                    ? "The audit is clean: every live transfer has a deadline, or is paused here."
                    : "The audit found faults in dagferry:");
  for (const std::string& fault : faults) console.print("  " + fault);
  return {};
}

Result<void> show_transfers(const Context& context, const Transfers& transfers,
                            const std::vector<TransferId>& ids) {
  for (const TransferId& id : ids) {
    const TransferInfo transfer = TRY(transfers.find(id));
    if (context.arguments.json) {
      context.console.print_json(transfer_as_json(transfer, true));
    } else {
      context.console.print((id == ids.front() ? "" : "\n") +
                            transfer_in_full(transfer, calendar_now()));
    }
  }
  return {};
}

Result<void> prune_transfers(const Context& context, const Transfers& transfers) {
  const std::uint64_t count = TRY(transfers.prune(context.arguments.filter));
  if (context.arguments.json) {
    context.console.print_json({{"pruned", count}});
  } else {
    context.console.print(fmt::format("Forgot {}.", count_of(count, "finished transfer")));
  }
  return {};
}

Result<TransferInfo> change_transfer(const Transfers& transfers, Action action,
                                     const TransferId& id) {
  if (action == Action::pause) TRY(transfers.pause(id));
  if (action == Action::resume) TRY(transfers.resume(id));
  if (action == Action::restart) TRY(transfers.restart(id));
  if (action == Action::cancel) TRY(transfers.cancel(id));
  return transfers.find(id);
}

// Goes on after a transfer that cannot be changed, and fails with the last such error.
Result<void> change_transfers(const Context& context, const Transfers& transfers,
                              const std::vector<TransferId>& ids) {
  if (ids.empty()) context.console.tell("No live transfer matches.");
  Result<void> result;
  for (const TransferId& id : ids) {
    if (context.caller.stop.stop_requested()) return fail_interrupted();
    const Result<TransferInfo> changed = change_transfer(transfers, context.arguments.action, id);
    if (!changed) {
      if (!result) context.console.warn(result.error().message);
      result = std::unexpected(changed.error());
      continue;
    }
    const TransferInfo& transfer = *changed;
    if (context.arguments.json) {
      context.console.print_json(transfer_as_json(transfer, false));
    } else {
      context.console.print(transfer_table_row(transfer, calendar_now()));
    }
  }
  return result;
}

Result<void> act_on_transfers(const Context& context) {
  const Arguments& arguments = context.arguments;
  const Transfers transfers(context.node);
  const Action action = arguments.action;
  const TransferFilter& filter = arguments.filter;
  if (arguments.summary && action != Action::list)
    return fail(ErrorCode::invalid_argument, "--summary goes with 'transfers list'");
  if (!filter.id_prefix.empty() && action != Action::list) TRY(transfers.find(filter.id_prefix));
  if (action == Action::list)
    return (arguments.summary ? summarise_transfers : list_transfers)(context, transfers);
  if (action == Action::prune) return prune_transfers(context, transfers);

  if (filter.id_prefix.empty() && filter.statuses.empty() && filter.peer.empty() &&
      !filter.older_than && filter.conditions.empty()) {
    return fail(ErrorCode::invalid_argument,
                "'transfers {}' needs an ID, or --status, --condition, --peer or --older-than",
                name_of(action));
  }
  std::vector<TransferId> ids;
  TRY(transfers.list(filter, [&](const TransferInfo& transfer) {
    if (action == Action::show || !filter.id_prefix.empty() || !is_finished(transfer.status))
      ids.push_back(transfer.id);
  }));
  return (action == Action::show ? show_transfers : change_transfers)(context, transfers, ids);
}

}  // namespace

Result<int> run_transfers(const Context& context) {
  TRY(act_on_transfers(context));
  return exit_ok;
}

}  // namespace dagferry::app
