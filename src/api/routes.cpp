// The table of routes, and the answers of those that describe the node as a whole.

#include "api/routes.hpp"

#include <algorithm>

#include "api/dashboard.hpp"
#include "api/metrics.hpp"
#include "api/values.hpp"
#include "base/text.hpp"
#include "dagferry/names.hpp"
#include "dagferry/upkeep.hpp"
#include "net/public_address.hpp"
#include "node/listener.hpp"

namespace dagferry::api {
namespace {

constexpr Duration stats_interval = std::chrono::seconds(1);
constexpr Duration event_poll_interval = std::chrono::milliseconds(50);
constexpr std::size_t event_slice_bytes = 64 << 10;
constexpr std::size_t event_streams_max = 128;
constexpr std::uint32_t page_size_default = 100;
constexpr std::uint32_t page_size_max = 1000;

struct Route {
  std::string_view method;
  std::string_view path;
  // The names that its query may have.
  std::vector<std::string_view> parameters;
  Result<Response> (*answer)(const Call&);
};
const std::vector<Route>& routes();

// Nothing unless the path fits. Otherwise what stands for the pattern's "{...}", if it has that.
std::optional<std::string> match(std::string_view pattern, std::string_view path) {
  const std::vector<std::string_view> wanted = split(pattern, "/");
  const std::vector<std::string_view> given = split(path, "/");
  if (wanted.size() != given.size()) return std::nullopt;
  std::string id;
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    if (wanted[at].starts_with('{')) {
      id = given[at];
    } else if (wanted[at] != given[at]) {
      return std::nullopt;
    }
  }
  return id;
}

int status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::unsupported:
      return 400;
    case ErrorCode::not_found:
      return 404;
    case ErrorCode::exists:
    case ErrorCode::busy:
    case ErrorCode::disconnected:
    case ErrorCode::source_changed:
      return 409;
    case ErrorCode::unavailable:
      return 503;
    default:
      return 500;
  }
}

// A mistyped filter must not choose everything.
Result<void> check_parameters(const Request& request, const std::vector<std::string_view>& known) {
  for (const auto& [name, value] : request.query) {
    if (std::ranges::find(known, name) == known.end())
      return fail(ErrorCode::invalid_argument, "there is no parameter {}{}", quote(name),
                  suggest(name, known));
    if (value.empty())
      return fail(ErrorCode::invalid_argument, "the parameter {} is empty", quote(name));
  }
  return {};
}

Result<Response> get_dashboard(const Call& /*call*/) { return dashboard_page(); }

Result<Response> get_description(const Call& /*call*/) {
  return Response{.type = "application/yaml", .body = std::string(assets::openapi)};
}

Result<Response> get_index(const Call& /*call*/) {
  Json list = Json::array();
  for (const Route& route : routes())
    list.push_back(
        {{"method", route.method}, {"path", route.path}, {"parameters", route.parameters}});
  return json_response({{"routes", list}});
}

// It passes through the network's thread, and so shows that the thread is not stuck.
Result<Response> get_health(const Call& call) {
  TRY(Diagnostics(call.node).peer(TRY(call.node.peer_id())));
  return json_response({{"status", "ok"}});
}

Result<Response> get_metrics(const Call& call) {
  const DiskUsage usage = TRY(Upkeep(call.node).usage());
  return Response{.type = "text/plain; version=0.0.4; charset=utf-8",
                  .body = format_metrics(Diagnostics(call.node).totals(), usage,
                                         detail::Core::of(call.node).opened_at)};
}

std::string_view reach_of(const net::Multiaddr& address) {
  if (net::is_circuit(address)) return "relay";
  if (net::is_loopback(address)) return "loopback";
  return net::may_be_public(address) ? "public" : "private";
}

Result<Response> get_node(const Call& call) {
  const std::string peer = TRY(call.node.peer_id());
  const DiskUsage usage = TRY(Upkeep(call.node).usage());
  const NodeStats stats = Diagnostics(call.node).totals();
  detail::Core& core = detail::Core::of(call.node);
  const std::vector<net::Multiaddr> bound = detail::current_addresses(core);
  const auto addresses = detail::with_peer_id(bound, TRY(core.identity().peer_id()));
  Json reach = Json::object();
  for (std::size_t at = 0; at < bound.size(); ++at) reach[addresses[at]] = reach_of(bound[at]);
  const std::shared_ptr<const detail::ServeRules> rules = core.served().rules();
  return json_response({{"peer", peer},
                        {"version", version()},
                        {"started", format_time(core.opened_at)},
                        {"serving", stats.serving},
                        {"addresses", addresses},
                        {"reach", reach},
                        {"access", access_as_json(rules->access)},
                        {"accepts_pushes", rules->anyone_may_push || !rules->pushers.empty()},
                        {"repo_bytes", usage.repo_bytes},
                        {"free_bytes", usage.free_bytes},
                        {"stats", stats_as_json(stats)}});
}

Result<Response> get_fleet(const Call& call) {
  Json nodes = Json::array();
  for (const FleetNode& node : TRY(Diagnostics(call.node).fleet()))
    nodes.push_back(fleet_node_as_json(node));
  return json_response({{"nodes", nodes}});
}

Result<Response> get_roots(const Call& call) {
  Json roots = Json::array();
  for (const Root& root : TRY(call.node.roots({.stop = call.request.stop})))
    roots.push_back(root_as_json(root));
  return json_response({{"roots", roots}});
}

Result<Response> get_names(const Call& call) {
  Json versions = Json::array();
  for (const NameVersion& one : TRY(Names(call.node).list()))
    versions.push_back(version_as_json(one));
  return json_response({{"versions", versions}});
}

Result<Response> get_peers(const Call& call) {
  const bool with_past =
      call.request.query.contains("past") &&
      TRY(parse_choice(call.request.parameter("past"), "value", {"true", "false"})) == "true";
  std::vector<PeerStats> all = TRY(Diagnostics(call.node).peers(with_past));
  sort_by_urgency(all);
  Json peers = Json::array();
  for (const PeerStats& peer : all) peers.push_back(peer_as_json(peer, false));
  return json_response({{"peers", peers}});
}

Result<Response> get_peer(const Call& call) {
  return json_response(peer_as_json(TRY(Diagnostics(call.node).peer(call.id)), true));
}

Result<Response> get_audit(const Call& call) {
  Json findings = Json::array();
  bool is_sound = true;
  for (const Finding& finding : TRY(Diagnostics(call.node).examine({.stop = call.request.stop}))) {
    findings.push_back(finding_as_json(finding));
    is_sound = is_sound && finding.severity != Finding::Severity::fault;
  }
  return json_response({{"ok", is_sound}, {"findings", findings}});
}

// Server-sent events, with the node's totals among them.
struct EventStream {
  Result<std::optional<net::http::Slice>> operator()() {
    text.clear();
    const Instant now = std::chrono::steady_clock::now();
    if (now >= stats_at) {
      add("stats", stats_as_json(Diagnostics(*node).totals()));
      stats_at = now + stats_interval;
    }
    while (text.size() < event_slice_bytes) {
      const Result<std::optional<Event>> event = events.next({});
      if (text.empty()) TRY(event);
      if (!event || !*event) break;
      const auto [name, data] = event_as_json(**event);
      add(name, data);
    }
    return net::http::Slice{text, text.empty() ? now + event_poll_interval : Instant::min()};
  }
  void add(std::string_view name, const Json& data) {
    text += fmt::format("event: {}\ndata: {}\n\n", name, dump(data));
  }

  const Node* node;
  Permit permit;
  Subscription events;
  Instant stats_at = Instant::min();
  std::string text;
};

Result<Response> get_events(const Call& call) {
  EventFilter filter{.blocks = false};
  if (const std::string peer = call.request.parameter("peer"); !peer.empty())
    filter.peer = TRY(Diagnostics(call.node).peer(peer)).peer;
  if (const std::string id = call.request.parameter("transfer"); !id.empty())
    filter.transfer = TRY(Transfers(call.node).find(id)).id;
  Permit permit = call.event_streams.acquire("", event_streams_max, event_streams_max);
  if (!permit) {
    Response refusal =
        error_response(429, "busy", fmt::format("{} event streams are open", event_streams_max));
    refusal.headers.emplace_back("Retry-After", "1");
    return refusal;
  }
  Subscription events = TRY(call.node.subscribe(filter));
  return Response{.type = "text/event-stream",
                  .headers = {{"Cache-Control", "no-store"}},
                  .stream = EventStream{&call.node, std::move(permit), std::move(events)}};
}

const std::vector<Route>& routes() {
  static const std::vector<Route> all{
      {"GET", "/", {}, get_dashboard},
      {"GET", "/healthz", {}, get_health},
      {"GET", "/metrics", {}, get_metrics},
      {"GET", "/api/v1", {}, get_index},
      {"GET", "/api/v1/openapi.yaml", {}, get_description},
      {"GET", "/api/v1/node", {}, get_node},
      {"GET", "/api/v1/fleet", {}, get_fleet},
      {"GET", "/api/v1/roots", {}, get_roots},
      {"GET", "/api/v1/names", {}, get_names},
      {"GET", "/api/v1/shares", {"search", "root", "offset", "limit"}, get_shares},
      {"GET", "/api/v1/shares/{subject}", {}, get_share},
      {"GET", "/api/v1/shares/{subject}/entries", {"path", "offset", "limit"}, get_entries},
      {"POST", "/api/v1/shares/{subject}/remove", {}, remove_share},
      {"GET", "/api/v1/imports", {}, get_imports},
      {"POST", "/api/v1/imports", {}, start_import},
      {"POST", "/api/v1/imports/{number}/cancel", {}, cancel_import},
      {"GET", "/api/v1/grants", {}, get_grants},
      {"POST", "/api/v1/grants", {}, add_grant},
      {"POST", "/api/v1/grants/{label}/revoke", {}, revoke_grant},
      {"GET",
       "/api/v1/transfers",
       {"id", "status", "condition", "peer", "older_than", "order", "offset", "limit"},
       get_transfers},
      {"POST", "/api/v1/transfers", {}, start_transfer},
      {"POST", "/api/v1/transfers/prune", {"id", "status", "peer", "older_than"}, prune_transfers},
      {"GET", "/api/v1/transfers/{id}", {}, get_transfer},
      {"POST", "/api/v1/transfers/{id}/pause", {}, change_transfer},
      {"POST", "/api/v1/transfers/{id}/resume", {}, change_transfer},
      {"POST", "/api/v1/transfers/{id}/restart", {}, change_transfer},
      {"POST", "/api/v1/transfers/{id}/cancel", {}, change_transfer},
      {"GET", "/api/v1/peers", {"past"}, get_peers},
      {"GET", "/api/v1/peers/{peer}", {}, get_peer},
      {"GET", "/api/v1/audit", {}, get_audit},
      {"GET", "/api/v1/events", {"peer", "transfer"}, get_events}};
  return all;
}

Response dispatch(Node& node, Permits& event_streams, Imports& imports, const Request& request) {
  const std::string_view method =
      request.method == "HEAD" ? "GET" : std::string_view(request.method);
  std::string allowed;
  for (const Route& route : routes()) {
    const std::optional<std::string> id = match(route.path, request.path);
    if (!id) continue;
    if (route.method != method) {
      allowed += fmt::format("{}{}", allowed.empty() ? "" : ", ", route.method);
      continue;
    }
    const Result<void> known = check_parameters(request, route.parameters);
    Result<Response> response = known ? route.answer({node, event_streams, imports, request, *id})
                                      : std::unexpected(known.error());
    if (response) return *std::move(response);
    return failure_response(status_of(response.error().code), response.error());
  }
  if (allowed.empty())
    return error_response(
        404, "not_found",
        fmt::format("there is no route {}; /api/v1 lists them", quote(request.path)));
  Response refusal = error_response(405, "unsupported", "this route takes " + allowed);
  refusal.headers.emplace_back("Allow", allowed);
  return refusal;
}

}  // namespace

Handler admin_routes(Node& node) {
  return [&node, event_streams = std::make_shared<Permits>(),
          imports = std::make_shared<Imports>(node)](const Request& request) {
    return dispatch(node, *event_streams, *imports, request);
  };
}

Result<Page> page_of(const Request& request) {
  Page page{.limit = page_size_default};
  if (request.query.contains("offset")) page.offset = TRY(parse_count(request.parameter("offset")));
  if (request.query.contains("limit")) page.limit = TRY(parse_count(request.parameter("limit")));
  if (page.limit <= page_size_max) return page;
  return fail(ErrorCode::invalid_argument, "the limit may be up to {}", page_size_max);
}

Response json_response(const Json& body, int status) {
  return {status, "application/json", dump(body) + "\n", {{"Cache-Control", "no-store"}}};
}

Response error_response(int status, std::string_view code, std::string_view message) {
  return json_response({{"error", {{"code", code}, {"message", message}}}}, status);
}

Response failure_response(int status, const Error& error) {
  return error_response(status, to_string(error.code), error.message);
}

}  // namespace dagferry::api
