#include "commands/transfer_report.hpp"

#include <thread>

#include "dagferry/diagnostics.hpp"
#include "dagferry/text.hpp"
#include "ui/change_report.hpp"
#include "ui/gap_report.hpp"

namespace dagferry::app {
namespace {

// A detached get is polled this long, so that a destination in the way is reported to its caller.
constexpr int start_polls_max = 200;
constexpr std::chrono::milliseconds start_poll_interval{5};

}  // namespace

void print_done(Console& console, const Cid& root, const Outcome& outcome, std::string_view event) {
  Json sources = Json::array();
  for (const SourceShare& one : outcome.sources)
    sources.push_back({{"source", one.source},
                       {"blocks", one.blocks},
                       {"bytes", one.bytes},
                       {"error", error_as_json(one.error)}});
  console.print_json({{"event", event},
                      {"status", to_string(outcome.status)},
                      {"root", root.empty() ? Json() : Json(root.to_string())},
                      {"sequence", outcome.sequence == 0 ? Json() : Json(outcome.sequence)},
                      {"blocks", outcome.progress.blocks},
                      {"bytes", outcome.progress.bytes},
                      {"total_bytes", json_or_null(outcome.progress.total_bytes)},
                      {"wire_bytes", outcome.progress.wire_bytes},
                      {"route", api::name_or_null(outcome.progress.route)},
                      {"restarts", outcome.restarts},
                      {"missing", missing_as_json(outcome.missing)},
                      {"missing_count", outcome.missing.count},
                      {"skipped", skipped_as_json(outcome.skipped)},
                      {"skipped_count", outcome.skipped.count},
                      {"error", error_as_json(outcome.error)},
                      {"id", outcome.transfer.empty() ? Json() : Json(outcome.transfer)},
                      {"sources", sources},
                      {"added", outcome.changes.added},
                      {"changed", outcome.changes.changed},
                      {"removed", outcome.changes.removed},
                      {"conflicts", outcome.changes.conflicts},
                      {"changes", changes_as_json(outcome.changes)}});
}

std::string format_amount(const Progress& progress) {
  return fmt::format("{} in {}", format_size(progress.bytes), count_of(progress.blocks, "block"));
}

std::string format_effort(const Outcome& outcome, std::string_view if_no_traffic,
                          std::chrono::nanoseconds took) {
  const std::uint64_t traffic = outcome.progress.wire_bytes;
  std::string text =
      traffic == 0 ? std::string(if_no_traffic) : format_size(traffic) + " over the network";
  if (traffic > 0) text += format_route(outcome.progress);
  if (outcome.restarts > 0) text += ", " + count_of(outcome.restarts, "restart");
  return text + ", " + format_duration(took);
}

int report_unfinished(const Context& context, const Outcome& outcome) {
  Error error = outcome.error.value_or(Error());
  const bool can_continue =
      error.code == ErrorCode::interrupted || error.code == ErrorCode::timeout ||
      error.code == ErrorCode::disconnected || error.code == ErrorCode::unreachable ||
      error.code == ErrorCode::disk_full;
  if (can_continue && outcome.progress.bytes > 0) {
    error.message += "; what was verified is kept, so run the same command again to continue";
  }
  return context.console.report(error);
}

Result<void> require_daemon(const Context& context) {
  if (Diagnostics(context.node).totals().serving) return {};
  return fail(ErrorCode::not_found, "--detach needs a running 'dagferry serve' on this repo");
}

Result<void> leave_with_daemon(const Context& context, const Transfer& transfer) {
  const Transfers transfers(context.node);
  TransferInfo info = TRY(transfers.find(transfer.id()));
  for (int count = 0; info.waiting_on == WaitingOn::disk &&
                      info.status == TransferStatus::requested && count < start_polls_max;
       ++count) {
    std::this_thread::sleep_for(start_poll_interval);
    info = TRY(transfers.find(transfer.id()));
  }
  const bool failed =
      info.status == TransferStatus::failing || info.status == TransferStatus::failed;
  if (failed && info.error && info.error->code == ErrorCode::exists)
    return std::unexpected(*info.error);
  if (context.arguments.json) {
    context.console.print_json(
        {{"event", "detached"}, {"id", info.id}, {"root", info.root.to_string()}});
  } else {
    context.console.print(info.id);
    context.console.tell(fmt::format(
        "Left with the running serve; 'dagferry transfers show {}' follows it.", info.id));
  }
  return {};
}

}  // namespace dagferry::app
