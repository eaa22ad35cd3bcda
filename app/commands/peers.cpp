#include <fmt/format.h>

#include <algorithm>

#include "api/values.hpp"
#include "commands/commands.hpp"
#include "dagferry/text.hpp"
#include "support/strings.hpp"
#include "ui/table.hpp"
#include "ui/transfer_view.hpp"

namespace dagferry::app {
namespace {

// 'dagferry transfers' lists the rest.
constexpr std::size_t transfers_shown_max = 20;

std::string condition_of(const PeerStats& peer) {
  return std::string(peer.condition ? to_string(*peer.condition) : "idle");
}

// "2 moving, 1 stalled"
std::string transfers_by_condition(const PeerStats& peer) {
  std::string text;
  for (const auto& [condition, count] : peer.transfers)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, to_string(condition));
  return text.empty() ? "none" : text;
}

Result<void> list_peers(const Context& context) {
  std::vector<PeerStats> peers = TRY(Diagnostics(context.node).peers());
  api::sort_by_urgency(peers);
  if (context.arguments.json) {
    for (const PeerStats& peer : peers) context.console.print_json(api::peer_as_json(peer, true));
    return {};
  }
  if (peers.empty()) {
    context.console.tell("No peer is connected, or has a live transfer.");
    return {};
  }
  Table table(
      {"PEER", "CONDITION", ">TRANSFERS", ">SENT", ">RECEIVED", ">BACKLOG", "ROUTE", "CAUSE"});
  for (const PeerStats& peer : peers) {
    std::size_t transfers = 0;
    for (const auto& one : peer.transfers) transfers += one.second;
    table.add({peer.peer, condition_of(peer), std::to_string(transfers),
               format_size(peer.traffic.sent_bytes), format_size(peer.traffic.received_bytes),
               format_size(peer.traffic.backlog_bytes),
               std::string(peer.route ? to_string(*peer.route) : "-"),
               peer.cause.empty() ? "-" : peer.cause});
  }
  context.console.print(table.text());
  return {};
}

std::string requests_table(const PeerStats& peer) {
  Table table({">REQUEST", "WHOSE", "STATE", "WAITING ON", "ROOT", ">AGE", ">SENT", ">RECEIVED",
               "TRANSFER", "AT"});
  const auto add = [&table](const char* whose, const std::vector<RequestStats>& requests) {
    for (const RequestStats& one : requests) {
      table.add({std::to_string(one.request.id), whose, std::string(to_string(one.state)),
                 std::string(to_string(one.waiting_on)), tail_of(one.request.root.to_string()),
                 format_duration(one.age), format_size(one.sent_bytes),
                 format_size(one.received_bytes), one.transfer.empty() ? "-" : one.transfer,
                 "/" + escape(one.path)});
    }
  };
  add("theirs", peer.incoming);
  add("ours", peer.outgoing);
  return table.text();
}

Result<void> print_live_transfers(const Context& context, const PeerStats& peer) {
  const Transfers transfers(context.node);
  const TransferFilter filter{
      .peer = peer.peer, .conditions = {api::all_conditions.begin(), api::all_conditions.end()}};
  context.console.print("\n" + transfer_table_head());
  TRY(transfers.list(filter,
                     [&](const TransferInfo& one) {
                       context.console.print(transfer_table_row(one, api::calendar_now()));
                     },
                     {.limit = transfers_shown_max}));
  if (const std::size_t count = TRY(transfers.count(filter)); count > transfers_shown_max) {
    context.console.print(fmt::format("and {} more; 'dagferry transfers --peer {}' lists them",
                                      count - transfers_shown_max, tail_of(peer.peer)));
  }
  return {};
}

Result<void> show_peer(const Context& context) {
  const PeerStats peer = TRY(Diagnostics(context.node).peer(context.arguments.filter.peer));
  if (context.arguments.json) {
    context.console.print_json(api::peer_as_json(peer, true));
    return {};
  }
  const Traffic& traffic = peer.traffic;
  context.console.print(trim(format_fields(
      {{"Peer", peer.peer},
       {"Condition", condition_of(peer) + (peer.cause.empty() ? "" : ": " + peer.cause)},
       {"Connected",
        (peer.route
             ? fmt::format("{} ({})", fmt::join(peer.addresses, ", "), to_string(*peer.route))
             : "no") +
            (peer.last_heard ? "; last heard " + format_duration(*peer.last_heard) + " ago" : "")},
       {"Traffic",
        fmt::format("{} queued, {} sent, {} in the backlog; {} received",
                    format_size(traffic.queued_bytes), format_size(traffic.sent_bytes),
                    format_size(traffic.backlog_bytes), format_size(traffic.received_bytes))},
       {"Bitswap",
        fmt::format("{} waiting; {} sent, {} received", count_of(peer.bitswap.wants, "want"),
                    count_of(peer.bitswap.sent_blocks, "block"), peer.bitswap.received_blocks)},
       {"Transfers", transfers_by_condition(peer)}})));
  if (!peer.incoming.empty() || !peer.outgoing.empty())
    context.console.print("\n" + requests_table(peer));
  return peer.transfers.empty() ? Result<void>() : print_live_transfers(context, peer);
}

}  // namespace

Result<int> run_peers(const Context& context) {
  TRY(context.arguments.filter.peer.empty() ? list_peers(context) : show_peer(context));
  return exit_ok;
}

}  // namespace dagferry::app
