// The routes under /transfers.

#include <algorithm>

#include "api/api.hpp"
#include "api/body.hpp"
#include "api/routes.hpp"
#include "api/values.hpp"
#include "base/text.hpp"
#include "dagferry/ticket.hpp"
#include "node/core.hpp"

namespace dagferry::api {
namespace {

// A parameter may be repeated, or have its values joined by commas.
template <typename T>
Result<std::vector<T>> parse_each(const Request& request, const std::string& name,
                                  Result<T> (*parse)(std::string_view)) {
  std::vector<T> values;
  for (auto [next, end] = request.query.equal_range(name); next != end; ++next) {
    const std::vector<std::string_view> words = split(next->second, ",");
    // Without values, the filter would choose everything.
    if (words.empty())
      return fail(ErrorCode::invalid_argument, "the parameter {} is empty", quote(name));
    for (const std::string_view word : words) values.push_back(TRY(parse(word)));
  }
  return values;
}

Result<TransferFilter> filter_of(const Request& request) {
  TransferFilter filter{.id_prefix = request.parameter("id"), .peer = request.parameter("peer")};
  filter.statuses = TRY(parse_each(request, "status", parse_status));
  filter.conditions = TRY(parse_each(request, "condition", parse_condition));
  if (request.query.contains("older_than"))
    filter.older_than = TRY(parse_duration(request.parameter("older_than")));
  return filter;
}

Result<TransferPage> ordered_page_of(const Request& request) {
  const Page part = TRY(page_of(request));
  TransferPage page{part.offset, part.limit};
  if (request.query.contains("order"))
    page.newest_first =
        TRY(parse_choice(request.parameter("order"), "order", {"oldest", "newest"})) == "newest";
  return page;
}

// The fields that pulls and pushes share. Returns the root, as it was given.
template <typename Transfer>
Result<std::string> read_common(const Body& body, Transfer& request,
                                std::vector<std::string>& addresses) {
  TRY(body.read("addresses", addresses, "a list of strings"));
  TRY(body.read("rate_limit", request.rate_limit, "a whole number of bytes a second"));
  request.token = TRY(body.text("token"));
  request.detached = true;
  if (!body.has("root")) return fail(ErrorCode::invalid_argument, "a transfer needs 'root'");
  return body.text("root");
}

Result<void> read_target(const Body& body, GetRequest& request) {
  const std::string root = TRY(read_common(body, request, request.sources));
  TRY(body.read("search", request.search, "true or false"));
  if (Ticket::resembles(root)) return TRY(Ticket::parse(root)).apply_to(request);
  request.target = TRY(Target::parse(root));
  if (!request.sources.empty() || !request.target.gateway.empty()) {
    request.search = false;
    return {};
  }
  if (!request.target.peer_name().empty())
    return fail(ErrorCode::invalid_argument, "a name needs the address of a peer that has it");
  if (request.search) return {};
  return fail(ErrorCode::invalid_argument, "a CID needs the address of a source, or a search");
}

Result<Transfer> start_pull(const Call& call, const Body& body, const MonitorOptions& monitor) {
  TRY(body.check_names({"direction", "root", "addresses", "token", "rate_limit", "output", "car",
                        "force", "update", "delete", "allow_expansion", "scope", "bytes",
                        "selector", "protocol", "gateway_tokens", "search"}));
  GetRequest request{.monitor = monitor};
  TRY(body.read("gateway_tokens", request.gateway_tokens, "an object with a string for each URL"));
  TRY(read_target(body, request));
  request.selector = TRY(body.text("selector"));
  if (body.has("scope")) request.scope = TRY(parse_scope(TRY(body.text("scope"))));
  if (body.has("bytes")) request.bytes = TRY(parse_byte_range(TRY(body.text("bytes"))));
  if (body.has("protocol")) request.protocol = TRY(parse_protocol(TRY(body.text("protocol"))));

  Destination& destination = request.destination;
  TRY(body.read("force", destination.overwrite, "true or false"));
  TRY(body.read("allow_expansion", destination.allow_expansion, "true or false"));
  TRY(body.read("update", destination.update, "true or false"));
  TRY(body.read("delete", destination.delete_extra, "true or false"));
  for (const auto& [name, kind] :
       {std::pair("output", Destination::Kind::files), std::pair("car", Destination::Kind::car)}) {
    if (!body.has(name)) continue;
    if (!destination.path.empty())
      return fail(ErrorCode::invalid_argument, "give 'output' or 'car', not both");
    destination.kind = kind;
    destination.path = TRY(body.absolute_path(name));
  }
  return call.node.start(request, {.stop = call.request.stop});
}

Result<Transfer> start_push(const Call& call, const Body& body, const MonitorOptions& monitor) {
  TRY(body.check_names({"direction", "root", "addresses", "token", "rate_limit", "name"}));
  PushRequest request{.monitor = monitor};
  const Target target = TRY(Target::parse(TRY(read_common(body, request, request.addresses))));
  if (request.addresses.empty())
    return fail(ErrorCode::invalid_argument, "a push needs 'addresses'");
  if (!target.path.empty())
    return fail(ErrorCode::invalid_argument, "a push takes a CID, without a path");
  request.root = target.root;
  request.name = TRY(body.text("name"));
  return call.node.start_push(request, {.stop = call.request.stop});
}

}  // namespace

Result<TransferInfo> apply_action(const Transfers& transfers, std::string_view action,
                                  const TransferId& id) {
  const std::map<std::string_view, Result<void> (Transfers::*)(const TransferId&) const> changes{
      {"pause", &Transfers::pause},
      {"resume", &Transfers::resume},
      {"restart", &Transfers::restart},
      {"cancel", &Transfers::cancel}};
  TRY((transfers.*changes.at(action))(id));
  return transfers.find(id);
}

Result<Response> get_transfers(const Call& call) {
  const TransferFilter filter = TRY(filter_of(call.request));
  const Transfers transfers(call.node);
  Json page = Json::array();
  TRY(transfers.list(
      filter, [&page](const TransferInfo& one) { page.push_back(transfer_as_json(one, false)); },
      TRY(ordered_page_of(call.request))));
  const std::size_t total = TRY(transfers.count(filter));
  return json_response({{"total", total}, {"transfers", page}});
}

Result<Response> get_transfer(const Call& call) {
  return json_response(transfer_as_json(TRY(Transfers(call.node).find(call.id)), true));
}

Result<Response> start_transfer(const Call& call) {
  const Body body = TRY(Body::parse(call.request.body));
  const bool is_pull =
      TRY(parse_choice(TRY(body.text("direction")), "direction", {"pull", "push"})) == "pull";
  if (!Diagnostics(call.node).totals().serving)
    return fail(ErrorCode::busy,
                "no 'dagferry serve' is running on this repo, to run the transfer");
  const Transfer transfer = TRY((is_pull ? start_pull : start_push)(
      call, body, detail::Core::of(call.node).served().rules()->monitor));
  Response response =
      json_response(transfer_as_json(TRY(Transfers(call.node).find(transfer.id())), true), 201);
  response.headers.emplace_back("Location", "/api/v1/transfers/" + transfer.id());
  return response;
}

Result<Response> change_transfer(const Call& call) {
  const Transfers transfers(call.node);
  const TransferId id = TRY(transfers.find(call.id)).id;
  const Result<TransferInfo> changed =
      apply_action(transfers, split(call.request.path, "/").back(), id);
  if (changed) return json_response(transfer_as_json(*changed, true));
  // The transfer is there, so it is its state that stands in the way.
  const Error& error = changed.error();
  if (error.code != ErrorCode::not_found && error.code != ErrorCode::invalid_argument)
    return std::unexpected(error);
  return failure_response(409, error);
}

Result<Response> prune_transfers(const Call& call) {
  if (!trim(call.request.body).empty() && trim(call.request.body) != "{}")
    return fail(ErrorCode::invalid_argument, "give the filters in the query, and no body");
  const std::uint64_t count = TRY(Transfers(call.node).prune(TRY(filter_of(call.request))));
  return json_response({{"pruned", count}});
}

}  // namespace dagferry::api
