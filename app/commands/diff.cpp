#include "dagferry/diff.hpp"

#include "commands/fetch_request.hpp"
#include "ui/change_report.hpp"

namespace dagferry::app {
namespace {

Result<DiffSide> side_of(const Context& context, const Operand& operand) {
  if (!operand.target) return context.caller.resolve(operand.path);
  Arguments arguments = context.arguments;
  arguments.target = operand.target;
  arguments.ticket = operand.ticket;
  return TRY(make_fetch_request(
      {context.service, context.node, arguments, context.caller, context.console}));
}

Result<std::vector<Change>> compare_operands(const Context& context) {
  const DiffSide before = TRY(side_of(context, context.arguments.operands.at(0)));
  const DiffSide after = TRY(side_of(context, context.arguments.operands.at(1)));
  return context.with_progress(false, [&](const Watch& watch) {
    return diff(context.node, before, after, context.arguments.import.exclude, watch);
  });
}

}  // namespace

Result<int> run_diff(const Context& context) {
  const Changes changes{.list = TRY(compare_operands(context))};
  if (context.arguments.json) {
    for (const Json& change : changes_as_json(changes)) context.console.print_json(change);
  } else {
    print_plan(context.console, changes);
  }
  return changes.list.empty() ? exit_ok : exit_different;
}

}  // namespace dagferry::app
