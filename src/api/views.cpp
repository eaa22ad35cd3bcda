#include "api/views.hpp"

#include <fmt/chrono.h>

#include <algorithm>

#include "base/result.hpp"
#include "base/text.hpp"

namespace dagferry::api {
namespace {

Json time_as_json(const std::optional<Time>& time) {
  return time ? Json(format_time(*time)) : Json();
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename Enum, typename Count>
Json counts_by_name(const std::map<Enum, Count>& counts) {
  Json object = Json::object();
  for (const auto& [key, count] : counts) object[std::string(to_string(key))] = count;
  return object;
}

// Their values may be secret.
Json types_of(const std::vector<Voucher>& vouchers) {
  Json types = Json::array();
  for (const Voucher& voucher : vouchers) types.push_back(voucher.type);
  return types;
}

void add_traffic(Json& object, const Traffic& traffic, std::uint64_t reserved_bytes) {
  object.update({{"queued_bytes", traffic.queued_bytes},
                 {"sent_bytes", traffic.sent_bytes},
                 {"received_bytes", traffic.received_bytes},
                 {"backlog_bytes", traffic.backlog_bytes},
                 {"reserved_bytes", reserved_bytes}});
}

Json requests_as_json(const std::vector<RequestStats>& requests) {
  Json list = Json::array();
  for (const RequestStats& stats : requests) {
    Json extensions = Json::array();
    for (const auto& extension : stats.request.extensions) extensions.push_back(extension.first);
    Json& object =
        list.emplace_back(Json{{"id", stats.request.id},
                               {"root", stats.request.root.to_string()},
                               {"selector", to_dag_json(stats.request.selector).value_or("")},
                               {"priority", stats.request.priority},
                               {"extensions", extensions},
                               {"state", to_string(stats.state)},
                               {"waiting_on", to_string(stats.waiting_on)},
                               {"transfer", text_or_null(stats.transfer)},
                               {"age_ms", stats.age.count()},
                               {"loads", stats.loads},
                               {"queued_bytes", stats.queued_bytes},
                               {"sent_bytes", stats.sent_bytes},
                               {"received_bytes", stats.received_bytes}});
    set_name(object, "path", stats.path);
  }
  return list;
}

std::string_view name_of(Event::Kind kind) {
  return std::array{"request_queued",  "request_started",    "block_queued",
                    "block_sent",      "block_failed",       "block_received",
                    "receive_error",   "response_completed", "cancelled_by_peer",
                    "response_failed", "request_finished",   "transfer_changed",
                    "access_refused"}
      .at(std::to_underlying(kind));
}

}  // namespace

std::string dump(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

void set_name(Json& object, const std::string& key, const std::string& bytes) {
  object[key] = bytes;
  if (!is_utf8(bytes)) object[key + "_hex"] = to_hex(as_bytes(bytes));
  if (const std::string escaped = escape(bytes); escaped != bytes)
    object[key + "_escaped"] = escaped;
}

Time calendar_now() { return std::chrono::floor<Time::duration>(std::chrono::system_clock::now()); }

std::string format_time(Time time) {
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(second.time_since_epoch().count()),
                     (time - second).count());
}

std::string time_until(Time time, Time now) {
  return time >= now ? "in " + format_duration(time - now) : format_duration(now - time) + " ago";
}

std::string what_is_next(const TransferInfo& transfer, Time now) {
  if (!transfer.deadline) {
    return fmt::format("nothing until 'dagferry transfers resume {}'{}", transfer.id,
                       transfer.detached ? "" : ", or until its command is run again");
  }
  std::string first;
  if (transfer.next_attempt) {
    first =
        fmt::format("restart {} {}; ", transfer.attempts, time_until(*transfer.next_attempt, now));
  } else if (transfer.stalls_at) {
    first = fmt::format(
        "unless data moves, {} {}; ",
        transfer.is_initiator ? "it restarts" : "we ask the peer to restart",
        *transfer.stalls_at > now ? time_until(*transfer.stalls_at, now) : "at the next check");
  }
  return fmt::format(
      "{}with no progress, it fails {}", first,
      *transfer.deadline > now ? time_until(*transfer.deadline, now) : "at its next trouble");
}

std::string_view name_of(Root::Origin origin) {
  return std::array{"added", "served", "fetched", "pushed"}.at(std::to_underlying(origin));
}

std::string_view name_of(Entry::Type type) {
  return std::array{"file", "folder", "symlink", "other", "missing"}.at(std::to_underlying(type));
}

Json error_as_json(const std::optional<Error>& error) {
  return error ? Json{{"code", to_string(error->code)}, {"message", error->message}} : Json();
}

Json transfer_as_json(const TransferInfo& transfer, bool with_history) {
  const bool is_live = transfer.waiting_on.has_value();
  Json object{{"id", transfer.id},
              {"status", to_string(transfer.status)},
              {"direction", transfer.is_pull ? "pull" : "push"},
              {"role", transfer.is_initiator ? "initiator" : "responder"},
              {"protocol", to_string(transfer.protocol)},
              {"peer", transfer.peer},
              {"node", text_or_null(transfer.node)},
              {"root", transfer.root.to_string()},
              {"blocks", transfer.progress.blocks},
              {"bytes", transfer.progress.bytes},
              {"total_bytes", json_or_null(transfer.progress.total_bytes)},
              {"wire_bytes", transfer.progress.wire_bytes},
              {"route", name_or_null(transfer.progress.route)},
              {"restarts", transfer.restarts},
              {"attempts", transfer.attempts},
              {"initiator_paused", transfer.initiator_paused},
              {"responder_paused", transfer.responder_paused},
              {"detached", transfer.detached},
              {"created", format_time(transfer.created)},
              {"deadline", time_as_json(transfer.deadline)},
              {"next_attempt", time_as_json(transfer.next_attempt)},
              {"finished", time_as_json(transfer.finished)},
              {"phase", is_live ? Json(to_string(transfer.progress.phase)) : Json()},
              {"waiting_on", name_or_null(transfer.waiting_on)},
              {"condition", name_or_null(transfer.condition)},
              {"cause", text_or_null(transfer.cause)},
              {"next", is_live ? Json(what_is_next(transfer, calendar_now())) : Json()},
              {"error", error_as_json(transfer.error)}};
  set_name(object, "name", transfer.name);
  if (!with_history) return object;
  // As text, because it is too large for a JSON number.
  object["wire_id"] = std::to_string(transfer.wire_id);
  object["selector"] = to_dag_json(transfer.selector).value_or("");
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

Json peer_as_json(const PeerStats& peer, bool with_requests) {
  Json object{
      {"peer", peer.peer},
      {"condition", peer.condition ? to_string(*peer.condition) : "idle"},
      {"cause", text_or_null(peer.cause)},
      {"addresses", peer.addresses},
      {"route", name_or_null(peer.route)},
      {"silent_ms", peer.silent_for ? Json(peer.silent_for->count()) : Json()},
      {"last_heard",
       peer.last_heard ? Json(format_time(calendar_now() - *peer.last_heard)) : Json()},
      {"transfers", counts_by_name(peer.transfers)},
      {"requests", {{"incoming", peer.incoming.size()}, {"outgoing", peer.outgoing.size()}}},
      {"bitswap",
       {{"wants", peer.bitswap.wants},
        {"sent_blocks", peer.bitswap.sent_blocks},
        {"received_blocks", peer.bitswap.received_blocks}}}};
  add_traffic(object, peer.traffic, peer.reserved_bytes);
  if (!with_requests) return object;
  object["incoming"] = requests_as_json(peer.incoming);
  object["outgoing"] = requests_as_json(peer.outgoing);
  return object;
}

Json fleet_node_as_json(const FleetNode& node) {
  return {{"host", node.host},
          {"peer", text_or_null(node.peer)},
          {"version", node.version},
          {"last_heard", format_time(node.last_heard)},
          {"live", node.is_live},
          {"this", node.is_this},
          {"transfers", counts_by_name(node.transfers)}};
}

Json root_as_json(const Root& root) {
  Json object{{"cid", root.cid.to_string()},
              {"origin", name_of(root.origin)},
              {"bytes", json_or_null(root.bytes)},
              {"complete", json_or_null(root.complete)},
              {"private", root.is_private},
              {"created", root.created ? Json(format_time(*root.created)) : Json()},
              {"name", root.name.empty() ? Json() : Json(root.name)},
              {"sequence", root.name.empty() ? Json() : Json(root.sequence)}};
  set_name(object, "path", root.path);
  return object;
}

Json entry_as_json(const Entry& entry) {
  Json object{{"cid", entry.cid.to_string()},
              {"type", name_of(entry.type)},
              {"size", json_or_null(entry.size)}};
  set_name(object, "name", entry.name);
  return object;
}

Json access_as_json(const AccessRules& rules) {
  return {{"open", rules.is_open()},
          {"peers", rules.allow.value_or(std::vector<std::string>())},
          {"tokens", rules.tokens.size()}};
}

Json version_as_json(const NameVersion& version) {
  return {{"name", version.name},
          {"sequence", version.sequence},
          {"root", version.root.to_string()},
          {"created", format_time(version.created)},
          {"bytes", version.bytes},
          {"profile", version.profile},
          {"omissions", version.has_omissions},
          {"private", version.is_private}};
}

Json finding_as_json(const Finding& finding) {
  return {{"severity", to_string(finding.severity)},
          {"code", finding.code},
          {"message", finding.message},
          {"remedy", finding.remedy}};
}

Json stats_as_json(const NodeStats& stats) {
  Json object{{"time", format_time(calendar_now())},
              {"connections", stats.connections},
              {"peers", stats.peers},
              {"statuses", counts_by_name(stats.statuses)},
              {"conditions", counts_by_name(stats.conditions)},
              {"finished", counts_by_name(stats.finished)},
              {"restarts", stats.restarts},
              {"requests", {{"incoming", stats.incoming}, {"outgoing", stats.outgoing}}},
              {"requests_refused", stats.requests_refused}};
  add_traffic(object, stats.traffic, stats.reserved_bytes);
  return object;
}

std::pair<std::string_view, Json> event_as_json(const Event& event) {
  Json object{{"peer", event.peer}, {"error", error_as_json(event.error)}};
  if (event.kind == Event::Kind::transfer_changed) {
    object.update({{"id", event.transfer},
                   {"event", to_string(event.transfer_event)},
                   {"status", to_string(event.transfer_status)},
                   {"root", event.transfer_root.to_string()},
                   {"bytes", event.transfer_bytes}});
  } else if (event.request != 0) {
    object.update(
        {{"request", event.request},
         {"direction", event.direction == Direction::incoming ? "incoming" : "outgoing"}});
  }
  if (event.dropped_before > 0) object["dropped_before"] = event.dropped_before;
  return {name_of(event.kind), std::move(object)};
}

void sort_by_urgency(std::vector<PeerStats>& peers) {
  constexpr std::array<std::optional<Condition>, 5> order{Condition::stalled, Condition::paused,
                                                          Condition::pausing, Condition::waiting,
                                                          Condition::moving};
  std::ranges::stable_sort(peers, {}, [&order](const PeerStats& peer) {
    return std::ranges::find(order, peer.condition);
  });
}

}  // namespace dagferry::api
