// The routes, and the answers of all but those under /transfers.

#include "api/api.hpp"

#include <algorithm>

#include "api/dashboard.hpp"
#include "api/metrics.hpp"
#include "api/values.hpp"
#include "base/text.hpp"
#include "dagferry/upkeep.hpp"

namespace dagferry::api {
namespace {

constexpr Duration stats_interval = std::chrono::seconds(1);
constexpr std::chrono::milliseconds stop_check_interval{100};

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

Result<void> send_events(const Node& node, Subscription events, Stream& stream) {
  const auto send = [&stream](std::string_view name, const Json& data) {
    return stream.write(fmt::format("event: {}\ndata: {}\n\n", name, dump(data)));
  };
  for (Instant stats_at = Instant::min(); !stream.is_stopped();) {
    if (const Instant now = std::chrono::steady_clock::now(); now >= stats_at) {
      TRY(send("stats", stats_as_json(Diagnostics(node).totals())));
      stats_at = now + stats_interval;
    }
    if (const auto event = TRY(events.next(stop_check_interval))) {
      const auto [name, data] = event_as_json(*event);
      TRY(send(name, data));
    }
  }
  return {};
}

}  // namespace

const std::vector<Api::Route>& Api::routes() {
  static const std::vector<Route> all{
      {"GET", "/", {}, &Api::get_dashboard},
      {"GET", "/healthz", {}, &Api::get_health},
      {"GET", "/metrics", {}, &Api::get_metrics},
      {"GET", "/api/v1", {}, &Api::get_index},
      {"GET", "/api/v1/openapi.yaml", {}, &Api::get_description},
      {"GET", "/api/v1/node", {}, &Api::get_node},
      {"GET", "/api/v1/roots", {}, &Api::get_roots},
      {"GET",
       "/api/v1/transfers",
       {"id", "status", "condition", "peer", "older_than", "order", "offset", "limit"},
       &Api::get_transfers},
      {"POST", "/api/v1/transfers", {}, &Api::start_transfer},
      {"POST",
       "/api/v1/transfers/prune",
       {"id", "status", "peer", "older_than"},
       &Api::prune_transfers},
      {"GET", "/api/v1/transfers/{id}", {}, &Api::get_transfer},
      {"POST", "/api/v1/transfers/{id}/pause", {}, &Api::change_transfer},
      {"POST", "/api/v1/transfers/{id}/resume", {}, &Api::change_transfer},
      {"POST", "/api/v1/transfers/{id}/restart", {}, &Api::change_transfer},
      {"POST", "/api/v1/transfers/{id}/cancel", {}, &Api::change_transfer},
      {"GET", "/api/v1/peers", {}, &Api::get_peers},
      {"GET", "/api/v1/peers/{peer}", {}, &Api::get_peer},
      {"GET", "/api/v1/audit", {}, &Api::get_audit},
      {"GET", "/api/v1/events", {"peer", "transfer"}, &Api::get_events}};
  return all;
}

Response Api::handle(const Request& request) {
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
    const Result<Response> response =
        known ? (this->*route.answer)({request, *id}) : std::unexpected(known.error());
    if (response) return *response;
    const Error& error = response.error();
    return error_response(status_of(error.code), to_string(error.code), error.message);
  }
  if (allowed.empty())
    return error_response(
        404, "not_found",
        fmt::format("there is no route {}; /api/v1 lists them", quote(request.path)));
  Response refusal = error_response(405, "unsupported", "this route takes " + allowed);
  refusal.headers.emplace_back("Allow", allowed);
  return refusal;
}

void Api::set_daemon(Daemon daemon) {
  const std::scoped_lock lock(mutex_);
  daemon_ = std::move(daemon);
}

Api::Daemon Api::daemon() {
  const std::scoped_lock lock(mutex_);
  return daemon_;
}

Response json_response(const Json& body, int status) {
  return {status, "application/json", dump(body) + "\n", {{"Cache-Control", "no-store"}}};
}

std::string query_value(const Request& request, const std::string& name) {
  return request.query.contains(name) ? std::prev(request.query.upper_bound(name))->second : "";
}

// NOLINTBEGIN(readability-convert-member-functions-to-static): all answers have one type.
Result<Response> Api::get_dashboard(const Call& /*call*/) { return dashboard_page(); }

Result<Response> Api::get_description(const Call& /*call*/) {
  return Response{.type = "application/yaml", .body = std::string(assets::openapi)};
}

Result<Response> Api::get_index(const Call& /*call*/) {
  Json list = Json::array();
  for (const Route& route : routes())
    list.push_back(
        {{"method", route.method}, {"path", route.path}, {"parameters", route.parameters}});
  return json_response({{"routes", list}});
}
// NOLINTEND(readability-convert-member-functions-to-static)

// It passes through the network's thread, and so shows that this is not stuck.
Result<Response> Api::get_health(const Call& /*call*/) {
  TRY(Diagnostics(*node_).peer(TRY(node_->peer_id())));
  return json_response({{"status", "ok"}});
}

Result<Response> Api::get_metrics(const Call& /*call*/) {
  const DiskUsage usage = TRY(Upkeep(*node_).usage());
  return Response{.type = "text/plain; version=0.0.4; charset=utf-8",
                  .body = format_metrics(Diagnostics(*node_).totals(), usage, started_)};
}

Result<Response> Api::get_node(const Call& /*call*/) {
  const std::string peer = TRY(node_->peer_id());
  const DiskUsage usage = TRY(Upkeep(*node_).usage());
  const NodeStats stats = Diagnostics(*node_).totals();
  return json_response(
      {{"peer", peer},
       {"version", version()},
       {"started", format_time(started_)},
       {"serving", stats.serving},
       {"addresses", stats.serving ? daemon().addresses : std::vector<std::string>()},
       {"repo_bytes", usage.repo_bytes},
       {"free_bytes", usage.free_bytes},
       {"stats", stats_as_json(stats)}});
}

Result<Response> Api::get_roots(const Call& /*call*/) {
  Json roots = Json::array();
  for (const Root& root : TRY(node_->roots())) roots.push_back(root_as_json(root));
  return json_response({{"roots", roots}});
}

Result<Response> Api::get_peers(const Call& /*call*/) {
  std::vector<PeerStats> all = TRY(Diagnostics(*node_).peers());
  sort_by_urgency(all);
  Json peers = Json::array();
  for (const PeerStats& peer : all) peers.push_back(peer_as_json(peer, false));
  return json_response({{"peers", peers}});
}

Result<Response> Api::get_peer(const Call& call) {
  return json_response(peer_as_json(TRY(Diagnostics(*node_).peer(call.id)), true));
}

Result<Response> Api::get_audit(const Call& /*call*/) {
  Json findings = Json::array();
  bool is_sound = true;
  for (const Finding& finding : TRY(Diagnostics(*node_).examine())) {
    findings.push_back(finding_as_json(finding));
    is_sound = is_sound && finding.severity != Finding::Severity::fault;
  }
  return json_response({{"ok", is_sound}, {"findings", findings}});
}

Result<Response> Api::get_events(const Call& call) {
  EventFilter filter{.blocks = false};
  if (const std::string peer = query_value(call.request, "peer"); !peer.empty())
    filter.peer = TRY(Diagnostics(*node_).peer(peer)).peer;
  if (const std::string id = query_value(call.request, "transfer"); !id.empty())
    filter.transfer = TRY(Transfers(*node_).find(id)).id;
  const Subscription events = TRY(node_->subscribe(filter));
  return Response{.type = "text/event-stream",
                  .headers = {{"Cache-Control", "no-store"}},
                  .stream = [node = node_, events](Stream& stream) {
                    return send_events(*node, events, stream);
                  }};
}

}  // namespace dagferry::api
