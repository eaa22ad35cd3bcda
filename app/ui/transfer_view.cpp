#include "ui/transfer_view.hpp"

#include <fmt/format.h>

#include "api/views.hpp"
#include "dagferry/text.hpp"
#include "ui/table.hpp"

namespace dagferry::app {
namespace {

constexpr const char* row_format =
    "{:<12}  {:<10}  {:<9}  {:<9}  {:<10}  {:<10}  {:>10}  {:<11}  {}";

std::string_view kind_of(const TransferInfo& transfer) {
  if (transfer.is_pull) return transfer.is_initiator ? "get from" : "serve to";
  return transfer.is_initiator ? "push to" : "push from";
}

}  // namespace

std::string transfer_table_head() {
  return fmt::format(row_format, "ID", "STATUS", "CONDITION", "WHAT", "PEER", "ROOT", "BYTES",
                     "WAITING ON", "DEADLINE OR CAUSE");
}

std::string transfer_table_row(const TransferInfo& transfer, Time now) {
  std::string last = transfer.deadline ? api::time_until(*transfer.deadline, now) : "-";
  if (transfer.finished && transfer.error) last = to_string(transfer.error->code);
  return fmt::format(row_format, transfer.id, to_string(transfer.status),
                     transfer.condition ? to_string(*transfer.condition) : "-", kind_of(transfer),
                     transfer.peer.empty() ? "providers" : tail_of(transfer.peer),
                     tail_of(transfer.root.to_string()), format_size(transfer.progress.bytes),
                     transfer.waiting_on ? to_string(*transfer.waiting_on) : "-", last);
}

std::string transfer_in_full(const TransferInfo& transfer, Time now) {
  const Progress& progress = transfer.progress;
  const bool is_live = transfer.waiting_on && transfer.condition;
  const bool has_news = transfer.error && !transfer.cause.starts_with(transfer.error->message);
  std::string text = format_fields(
      {{"Transfer", transfer.id},
       {"Status", std::string(to_string(transfer.status))},
       {"What", fmt::format("{} {}, over {}", kind_of(transfer),
                            transfer.peer.empty() ? "providers" : transfer.peer,
                            to_string(transfer.protocol))},
       {"Node", transfer.node},
       {"Root", transfer.root.to_string()},
       {"Name", escape(transfer.name)},
       {"Progress",
        fmt::format("{}{}, with {} over the network and {}", format_size(progress.bytes),
                    progress.total_bytes ? " of " + format_size(*progress.total_bytes) : "",
                    format_size(progress.wire_bytes), count_of(transfer.restarts, "restart"))},
       {"Condition", is_live ? std::string(to_string(*transfer.condition)) : ""},
       {"Waiting on",
        is_live ? fmt::format("{}: {}", to_string(*transfer.waiting_on), transfer.cause) : ""},
       {"Next", is_live ? api::what_is_next(transfer, now) : ""},
       {is_live ? "Trouble" : "Cause", has_news ? transfer.error->message : ""}});
  for (const TimelineEntry& entry : transfer.timeline) {
    text += fmt::format("\n{}  {}{}{}", api::format_time(entry.time), to_string(entry.event),
                        entry.message.empty() ? "" : ": ", entry.message);
  }
  return text;
}

}  // namespace dagferry::app
