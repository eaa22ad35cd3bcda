#include "cli/transfer_view.hpp"

#include <fmt/chrono.h>

#include "base/text.hpp"

namespace dagferry::cli {
namespace {

constexpr std::size_t id_tail_size = 8;
constexpr const char* row_format = "{:<12}  {:<18}  {:<9}  {:<10}  {:<10}  {:>10}  {:<11}  {}";

// RFC 3339, in UTC.
std::string format_time(Time time) {
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(second.time_since_epoch().count()),
                     (time - second).count());
}

Json time_as_json(const std::optional<Time>& time) {
  return time ? Json(format_time(*time)) : Json();
}

std::string time_until(Time time, Time now) {
  return time >= now ? "in " + format_duration(time - now) : format_duration(now - time) + " ago";
}

std::string_view kind_of(const TransferInfo& transfer) {
  if (transfer.is_pull) return transfer.is_initiator ? "get from" : "serve to";
  return transfer.is_initiator ? "push to" : "push from";
}

// The IDs of one kind all start alike.
std::string tail_of(const std::string& id) {
  return ".." + id.substr(id.size() - std::min(id.size(), id_tail_size));
}

Json types_of(const std::vector<Voucher>& vouchers) {
  Json types = Json::array();
  for (const Voucher& voucher : vouchers) types.push_back(voucher.type);
  return types;
}

std::string_view explain(WaitingOn waiting_on) {
  switch (waiting_on) {
    case WaitingOn::decision:
      return "our validator has not answered";
    case WaitingOn::slot:
      return "too many others are running";
    case WaitingOn::budget:
      return "the send budget is full, and the network is draining it";
    case WaitingOn::peer_credit:
      return "the peer is not taking more data";
    case WaitingOn::disk:
      return "we are reading or writing blocks";
    case WaitingOn::pause:
      return "it is paused here";
    case WaitingOn::peer:
      return "the peer's next blocks";
    case WaitingOn::network:
      return "the last bytes are on their way out";
    case WaitingOn::connection:
      return "we are dialling the peer";
    case WaitingOn::backoff:
      return "it stalled or lost its connection, and will try again";
    case WaitingOn::acceptance:
      return "the peer has not answered";
    case WaitingOn::peer_queue:
      return "the peer has accepted it, and has not got to it";
    case WaitingOn::peer_pause:
      return "the peer has paused it";
    case WaitingOn::voucher:
      return "a voucher that meets our terms";
    case WaitingOn::restart:
      return "the peer opened it, and only the peer can take it up again";
    case WaitingOn::completion:
      return "the data has moved, and the peer has not confirmed that";
    case WaitingOn::daemon:
      return "no 'dagferry serve' is running on this repo";
  }
  return "";
}

std::string what_is_next(const TransferInfo& transfer, Time now) {
  if (!transfer.deadline) {
    return fmt::format("nothing until 'dagferry transfers resume {}'{}", transfer.id,
                       transfer.detached ? "" : ", or until its command is run again");
  }
  const std::string attempt = transfer.next_attempt
                                  ? fmt::format("restart {} {}; ", transfer.attempts,
                                                time_until(*transfer.next_attempt, now))
                                  : "";
  return fmt::format(
      "{}with no progress, it fails {}", attempt,
      *transfer.deadline > now ? time_until(*transfer.deadline, now) : "at its next trouble");
}

}  // namespace

Json transfer_as_json(const TransferInfo& transfer, bool with_history) {
  Json object{{"id", transfer.id},
              {"status", to_string(transfer.status)},
              {"direction", transfer.is_pull ? "pull" : "push"},
              {"role", transfer.is_initiator ? "initiator" : "responder"},
              {"protocol", to_string(transfer.protocol)},
              {"peer", transfer.peer},
              {"root", transfer.root.to_string()},
              {"blocks", transfer.progress.blocks},
              {"bytes", transfer.progress.bytes},
              {"total_bytes", json_or_null(transfer.progress.total_bytes)},
              {"wire_bytes", transfer.progress.wire_bytes},
              {"restarts", transfer.restarts},
              {"attempts", transfer.attempts},
              {"initiator_paused", transfer.initiator_paused},
              {"responder_paused", transfer.responder_paused},
              {"detached", transfer.detached},
              {"created", format_time(transfer.created)},
              {"deadline", time_as_json(transfer.deadline)},
              {"next_attempt", time_as_json(transfer.next_attempt)},
              {"finished", time_as_json(transfer.finished)},
              {"phase", transfer.waiting_on ? Json(to_string(transfer.progress.phase)) : Json()},
              {"waiting_on", transfer.waiting_on ? Json(to_string(*transfer.waiting_on)) : Json()},
              {"error", error_as_json(transfer.error)}};
  if (!with_history) return object;
  // As text, because it is too large for a JSON number.
  object["wire_id"] = std::to_string(transfer.wire_id);
  object["selector"] = to_dag_json(transfer.selector).value_or("");
  // Their values may be secret.
  object["vouchers"] = types_of(transfer.vouchers);
  object["voucher_results"] = types_of(transfer.voucher_results);
  Json& timeline = object["timeline"] = Json::array();
  for (const TimelineEntry& entry : transfer.timeline) {
    timeline.push_back({{"time", format_time(entry.time)},
                        {"event", to_string(entry.event)},
                        {"message", entry.message}});
  }
  return object;
}

std::string transfer_table_head() {
  return fmt::format(row_format, "ID", "STATUS", "WHAT", "PEER", "ROOT", "BYTES", "WAITING ON",
                     "DEADLINE OR CAUSE");
}

std::string transfer_table_row(const TransferInfo& transfer, Time now) {
  std::string last = transfer.deadline ? time_until(*transfer.deadline, now) : "-";
  if (transfer.finished && transfer.error) last = to_string(transfer.error->code);
  return fmt::format(row_format, transfer.id, to_string(transfer.status), kind_of(transfer),
                     tail_of(transfer.peer), tail_of(transfer.root.to_string()),
                     format_size(transfer.progress.bytes),
                     transfer.waiting_on ? to_string(*transfer.waiting_on) : "-", last);
}

std::string transfer_in_full(const TransferInfo& transfer, Time now) {
  std::string text;
  const auto add = [&text](std::string_view name, std::string_view value) {
    text += fmt::format("{:<11} {}\n", name, value);
  };
  const Progress& progress = transfer.progress;
  add("Transfer", transfer.id);
  add("Status", to_string(transfer.status));
  add("What", fmt::format("{} {}, over {}", kind_of(transfer), transfer.peer,
                          to_string(transfer.protocol)));
  add("Root", transfer.root.to_string());
  add("Progress",
      fmt::format("{}{}, with {} over the network and {} restart{}", format_size(progress.bytes),
                  progress.total_bytes ? " of " + format_size(*progress.total_bytes) : "",
                  format_size(progress.wire_bytes), transfer.restarts,
                  transfer.restarts == 1 ? "" : "s"));
  if (transfer.waiting_on) {
    add("Waiting on",
        fmt::format("{}: {}", to_string(*transfer.waiting_on), explain(*transfer.waiting_on)));
    add("Next", what_is_next(transfer, now));
  }
  if (transfer.error) add(transfer.waiting_on ? "Trouble" : "Cause", transfer.error->message);
  for (const TimelineEntry& entry : transfer.timeline) {
    text += fmt::format("\n{}  {}{}{}", format_time(entry.time), to_string(entry.event),
                        entry.message.empty() ? "" : ": ", entry.message);
  }
  return text;
}

}  // namespace dagferry::cli
