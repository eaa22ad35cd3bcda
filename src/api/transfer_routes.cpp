// The routes under /transfers.

#include <algorithm>

#include "api/api.hpp"
#include "api/routes.hpp"
#include "api/values.hpp"
#include "base/text.hpp"
#include "node/core.hpp"

namespace dagferry::api {
namespace {

constexpr std::uint32_t page_size_default = 100;
constexpr std::uint32_t page_size_max = 1000;

// A parameter may be repeated, or have its values joined by commas.
template <typename T>
Result<std::vector<T>> parse_each(const Request& request, const std::string& name,
                                  Result<T> (*parse)(std::string_view)) {
  std::vector<T> values;
  for (auto [next, end] = request.query.equal_range(name); next != end; ++next) {
    for (const std::string_view word : split(next->second, ",")) values.push_back(TRY(parse(word)));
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

Result<TransferPage> page_of(const Request& request) {
  TransferPage page{.limit = page_size_default};
  if (request.query.contains("offset")) page.offset = TRY(parse_count(request.parameter("offset")));
  if (request.query.contains("limit")) page.limit = TRY(parse_count(request.parameter("limit")));
  if (page.limit > page_size_max)
    return fail(ErrorCode::invalid_argument, "the limit may be up to {}", page_size_max);
  if (request.query.contains("order"))
    page.newest_first =
        TRY(parse_choice(request.parameter("order"), "order", {"oldest", "newest"})) == "newest";
  return page;
}

// A request's JSON object, whose fields all have to be known.
class Body {
 public:
  static Result<Body> parse(const std::string& text) {
    // Deeper values are of no use here, and would take the stack to copy.
    constexpr int depth_max = 8;
    bool is_too_deep = false;
    const auto keep = [&is_too_deep](int depth, auto, auto&) {
      is_too_deep = is_too_deep || depth > depth_max;
      return !is_too_deep;
    };
    Body body{Json::parse(text, keep, false)};
    if (body.object.is_object() && !is_too_deep) return body;
    return fail(ErrorCode::invalid_argument, "the body must be a JSON object");
  }

  [[nodiscard]] Result<void> check_names(const std::vector<std::string_view>& known) const {
    for (const auto& field : object.items()) {
      if (std::ranges::find(known, field.key()) != known.end()) continue;
      return fail(ErrorCode::invalid_argument, "this kind of transfer has no field {}{}",
                  quote(field.key()), suggest(field.key(), known));
    }
    return {};
  }

  // Leaves `value` alone if the field is absent.
  template <typename T>
  Result<void> read(const char* name, T& value, std::string_view type) const {
    if (!object.contains(name)) return {};
    try {
      if (!std::same_as<T, std::uint64_t> || object.at(name).is_number_unsigned()) {
        value = object.at(name).get<T>();
        return {};
      }
    } catch (const Json::type_error&) {  // NOLINT(bugprone-empty-catch): it is reported below.
    }
    return fail(ErrorCode::invalid_argument, "the field '{}' must be {}", name, type);
  }

  [[nodiscard]] Result<std::string> text(const char* name) const {
    std::string value;
    TRY(read(name, value, "a string"));
    if (value.contains('\0'))
      return fail(ErrorCode::invalid_argument, "the field '{}' has a NUL", name);
    return value;
  }

  // The fields that pulls and pushes share.
  template <typename Transfer>
  Result<Target> read_common(Transfer& request, std::vector<std::string>& addresses) const {
    TRY(read("addresses", addresses, "a list of strings"));
    if (addresses.empty() || !object.contains("root"))
      return fail(ErrorCode::invalid_argument, "a transfer needs 'root' and 'addresses'");
    TRY(read("rate_limit", request.rate_limit, "a whole number of bytes a second"));
    request.token = TRY(text("token"));
    request.detached = true;
    return Target::parse(TRY(text("root")));
  }

  Json object;
};

Result<Transfer> start_pull(Node& node, const Body& body, const MonitorOptions& monitor) {
  TRY(body.check_names({"direction", "root", "addresses", "token", "rate_limit", "output", "car",
                        "force", "update", "delete", "allow_expansion", "scope", "bytes",
                        "selector", "protocol", "gateway_tokens"}));
  GetRequest request{.monitor = monitor};
  TRY(body.read("gateway_tokens", request.gateway_tokens, "an object with a string for each URL"));
  request.target = TRY(body.read_common(request, request.sources));
  request.selector = TRY(body.text("selector"));
  if (body.object.contains("scope")) request.scope = TRY(parse_scope(TRY(body.text("scope"))));
  if (body.object.contains("bytes")) request.bytes = TRY(parse_byte_range(TRY(body.text("bytes"))));
  if (body.object.contains("protocol"))
    request.protocol = TRY(parse_protocol(TRY(body.text("protocol"))));

  Destination& destination = request.destination;
  TRY(body.read("force", destination.overwrite, "true or false"));
  TRY(body.read("allow_expansion", destination.allow_expansion, "true or false"));
  TRY(body.read("update", destination.update, "true or false"));
  TRY(body.read("delete", destination.delete_extra, "true or false"));
  for (const auto& [name, kind] :
       {std::pair("output", Destination::Kind::files), std::pair("car", Destination::Kind::car)}) {
    if (!body.object.contains(name)) continue;
    if (!destination.path.empty())
      return fail(ErrorCode::invalid_argument, "give 'output' or 'car', not both");
    destination.kind = kind;
    destination.path = TRY(body.text(name));
    if (!destination.path.is_absolute())
      return fail(ErrorCode::invalid_argument, "'{}' must be an absolute path", name);
  }
  return node.start(request);
}

Result<Transfer> start_push(Node& node, const Body& body, const MonitorOptions& monitor) {
  TRY(body.check_names({"direction", "root", "addresses", "token", "rate_limit", "name"}));
  PushRequest request{.monitor = monitor};
  const Target target = TRY(body.read_common(request, request.addresses));
  if (!target.path.empty())
    return fail(ErrorCode::invalid_argument, "a push takes a CID, without a path");
  request.root = target.root;
  request.name = TRY(body.text("name"));
  return node.start_push(request);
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
      TRY(page_of(call.request))));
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
      call.node, body, detail::Core::of(call.node).served().rules()->monitor));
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
