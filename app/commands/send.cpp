#include <thread>

#include "commands/commands.hpp"
#include "dagferry/text.hpp"
#include "support/result.hpp"

namespace dagferry::app {
namespace {

constexpr std::chrono::milliseconds receipt_poll_interval{100};

Result<void> announce_ticket(const Context& context, const Sending& sending) {
  const Ticket& ticket = sending.ticket();
  const Root& root = sending.serving().roots().front();
  const std::string word = TRY(ticket.encode());
  if (context.arguments.json) {
    context.console.print_json({{"event", "ready"},
                                {"ticket", word},
                                {"root", root.cid.to_string()},
                                {"peer", ticket.peer},
                                {"addresses", sending.serving().addresses()}});
    return {};
  }
  context.console.tell(fmt::format(
      "Sending {} ({}). On {}, run:", root.path.empty() ? "a stream" : escape(root.path.native()),
      format_size(root.bytes.value_or(0)),
      ticket.has_relay() ? "the other machine" : "a machine that can reach this one"));
  context.console.print(
      fmt::format("dagferry get {}{}", word, ticket.copy_name() ? "" : " -o NAME"));
  return {};
}

// Of the receiver that began last, among those that are being served.
std::optional<Progress> progress_of_receiver(const Context& context, const Cid& root) {
  std::optional<Progress> progress;
  // A journal that cannot be read costs only the display.
  std::ignore = Transfers(context.node)
                    .list({.statuses = {TransferStatus::ongoing}}, [&](const TransferInfo& one) {
                      if (one.is_pull && !one.is_initiator && one.root == root &&
                          one.waiting_on != WaitingOn::restart)
                        progress = one.progress;
                    });
  return progress;
}

// Empty if the command was stopped first.
Result<std::vector<std::string>> await_receipts(const Context& context, const Sending& sending) {
  std::optional<ProgressBar> bar;
  while (!context.caller.stop.stop_requested()) {
    std::vector<std::string> receivers = TRY(sending.take_receipts());
    if (!receivers.empty()) return receivers;
    if (const auto progress = progress_of_receiver(context, sending.ticket().target.root)) {
      if (!bar) bar.emplace(context.console, context.arguments.json);
      bar->update(*progress);
    } else {
      bar.reset();
    }
    std::this_thread::sleep_for(receipt_poll_interval);
  }
  return std::vector<std::string>();
}

}  // namespace

Result<int> run_send(const Context& context) {
  const Arguments& arguments = context.arguments;
  const std::vector<std::string>& was_listening = context.caller.was_listening.peers;
  const auto warn = [&context](std::string_view notice) { context.console.warn(notice); };
  const SendOptions options{context.add_request(arguments.paths.front()),
                            was_listening.empty() ? arguments.listen : was_listening,
                            arguments.relays, arguments.routing, warn};
  const Sending sending = TRY(context.with_progress(
      false, [&](const Watch& watch) { return Access(context.node).send(options, watch); }));
  context.caller.on_listening({sending.serving().listening()});
  // A send that was handed over from another process has printed its ticket already.
  if (was_listening.empty()) TRY(announce_ticket(context, sending));

  const bool is_partial = sending.skipped().count > 0;
  for (bool goes_on = true; goes_on;) {
    const std::vector<std::string> receivers = TRY(await_receipts(context, sending));
    for (const std::string& peer : receivers) {
      arguments.json ? context.console.print_json({{"event", "received"}, {"peer", peer}})
                     : context.console.tell(fmt::format("{} has all of it.", peer));
    }
    if (receivers.empty() && (!arguments.keep || context.caller.is_handed_back())) {
      return fail(ErrorCode::interrupted,
                  "interrupted; run the same command again, and the same ticket continues");
    }
    goes_on = arguments.keep && !receivers.empty();
  }
  if (!arguments.keep) TRY(sending.finish());
  if (arguments.json) {
    context.console.print_json({{"event", "done"},
                                {"status", is_partial ? "partial" : "completed"},
                                {"root", sending.ticket().target.root.to_string()},
                                {"skipped_count", sending.skipped().count}});
  }
  return is_partial ? exit_partial : exit_ok;
}

}  // namespace dagferry::app
