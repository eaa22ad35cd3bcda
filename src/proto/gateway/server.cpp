#include "proto/gateway/server.hpp"

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "ipld/block.hpp"

namespace dagferry::gateway {
namespace {

using net::http::Response;
using Format = Query::Format;

constexpr std::string_view car_media_type = "application/vnd.ipld.car";
constexpr std::string_view raw_media_type = "application/vnd.ipld.raw";
constexpr std::array<std::string_view, 3> scope_names{"all", "entity", "block"};
constexpr const char* allowed_methods = "GET, HEAD, OPTIONS";
// The specification's figure, which is 48 weeks.
constexpr std::string_view cache_for_good = "max-age=29030400, immutable";

// One of the choices in an Accept header.
struct MediaRange {
  Format format = Format::raw;
  std::map<std::string, std::string> parameters;
  double quality = 1;
};

// The most wanted is first.
std::vector<MediaRange> media_ranges_in(const std::string& accept) {
  std::vector<MediaRange> accepted;
  for (const std::string_view choice : split(accept, ",")) {
    const std::vector<std::string_view> parts = split(choice, "; \t");
    if (parts.empty() || (parts[0] != car_media_type && parts[0] != raw_media_type)) continue;
    MediaRange range{parts[0] == car_media_type ? Format::car : Format::raw};
    for (const std::string_view part : std::span(parts).subspan(1)) {
      const std::vector<std::string_view> pair = split(part, "=\"");
      if (pair.size() == 2) range.parameters.emplace(pair[0], pair[1]);
    }
    if (const auto quality = range.parameters.extract("q")) {
      const std::string& text = quality.mapped();
      std::from_chars(text.data(), text.data() + text.size(), range.quality);
    }
    if (range.quality > 0) accepted.push_back(std::move(range));
  }
  std::ranges::stable_sort(accepted, std::greater(), &MediaRange::quality);
  return accepted;
}

Result<void> check_variant(const std::string& name, const std::string& value) {
  const bool is_known = (name != "version" || value == "1") &&
                        (name != "dups" || value == "y" || value == "n") &&
                        (name != "order" || value == "dfs" || value == "unk");
  if (is_known) return {};
  return fail(ErrorCode::invalid_argument,
              "there is no CAR with {}={}; this gateway has version=1, order=dfs, and dups=y or n",
              name, quote(value));
}

// The query wins over the header.
Result<MediaRange> negotiate(const net::http::Request& request) {
  std::vector<MediaRange> accepted = media_ranges_in(lower_case(request.header("accept")));
  if (const std::string name = lower_case(request.parameter("format")); !name.empty()) {
    if (name != "raw" && name != "car")
      return fail(ErrorCode::invalid_argument, "there is no format {}; use raw or car",
                  quote(name));
    const Format format = name == "car" ? Format::car : Format::raw;
    std::erase_if(accepted, [format](const MediaRange& range) { return range.format != format; });
    if (accepted.empty()) accepted.push_back({format});
  }
  Error last_error = make_error(
      ErrorCode::invalid_argument,
      "this is a trustless gateway; ask with ?format=car or ?format=raw, or accept {} or {}",
      car_media_type, raw_media_type);
  for (MediaRange& range : accepted) {
    if (range.format == Format::raw) return range;
    Result<void> fits;
    for (const std::string name : {"version", "order", "dups"}) {
      if (const std::string value = request.parameter("car-" + name); !value.empty()) {
        TRY(check_variant(name, value));
        range.parameters[name] = value;
      }
      if (fits && range.parameters.contains(name))
        fits = check_variant(name, range.parameters[name]);
    }
    if (fits) return range;
    last_error = {ErrorCode::unsupported, fits.error().message};
  }
  return std::unexpected(last_error);
}

Result<ByteRange> parse_entity_bytes(std::string_view text) {
  const std::size_t colon = std::min(text.find(':'), text.size());
  const std::string_view end = text.substr(std::min(colon + 1, text.size()));
  const auto from = parse_number<std::int64_t>(text.substr(0, colon));
  const auto to = end == "*" ? -1 : parse_number<std::int64_t>(end);
  if (!from || !to)
    return fail(ErrorCode::invalid_argument, "entity-bytes must be FROM:TO or FROM:*, not {}",
                quote(text));
  if ((*from < 0) == (*to < 0) && *from > *to)
    return fail(ErrorCode::invalid_argument, "entity-bytes starts after its end");
  return ByteRange{*from, *to};
}

// The URL query that names this answer, whatever the headers.
std::string canonical_query(const Query& query) {
  if (query.format == Format::raw) return "format=raw";
  std::string text =
      fmt::format("format=car&car-dups={}&dag-scope={}", query.with_repeats ? 'y' : 'n',
                  scope_names.at(std::to_underlying(query.scope)));
  if (query.bytes) text += fmt::format("&entity-bytes={}:{}", query.bytes->from, query.bytes->to);
  return text;
}

// Equal for two requests with the same body.
std::string etag_of(const Query& query) {
  const std::string root = query.target.root.to_string();
  if (query.format == Format::raw && query.target.path.empty())
    return fmt::format("\"{}.raw\"", root);
  std::string variant = canonical_query(query);
  for (const std::string& name : query.target.path) variant += "/" + name;
  return fmt::format("\"{}.{}.{}\"", root, query.format == Format::raw ? "raw" : "car",
                     to_hex(ipld::sha256(as_bytes(variant))).substr(0, 16));
}

// Any page may read any response: a browser never adds a bearer token of its own accord.
Response with_cors(Response response) {
  response.headers.emplace_back("Access-Control-Allow-Origin", "*");
  response.headers.emplace_back("Access-Control-Expose-Headers", "*");
  return response;
}

}  // namespace

Result<Query> Query::parse(const net::http::Request& request) {
  const std::vector<std::string_view> segments = split(request.path, "/");
  if (segments.size() < 2) return fail(ErrorCode::invalid_argument, "the path must be /ipfs/CID");
  const auto root = Cid::parse(segments[1]);
  if (!root) return fail(ErrorCode::invalid_argument, "{}", root.error().message);
  MediaRange range = TRY(negotiate(request));
  Query query{.format = range.format,
              .target = {*root, {segments.begin() + 2, segments.end()}},
              .was_negotiated = request.parameter("format").empty()};
  if (query.format == Format::raw) return query;

  query.with_repeats = range.parameters["dups"] == "y";
  if (query.with_repeats && request.parameter("car-dups").empty()) query.was_negotiated = true;
  const std::string bytes = request.parameter("entity-bytes");
  std::string scope = lower_case(request.parameter("dag-scope"));
  if (scope.empty()) scope = bytes.empty() ? "all" : "entity";
  const auto* const named = std::ranges::find(scope_names, scope);
  if (named == scope_names.end())
    return fail(ErrorCode::invalid_argument, "there is no dag-scope {}; use all, entity or block",
                quote(scope));
  query.scope = static_cast<Scope>(named - scope_names.begin());
  if (!bytes.empty()) query.bytes = TRY(parse_entity_bytes(bytes));
  if (query.scope != Scope::entity) query.bytes.reset();
  return query;
}

Response response_head(const net::http::Request& request, const Query& query, const Cid& last,
                       bool is_public) {
  const bool is_car = query.format == Format::car;
  const std::string etag = etag_of(query);
  const std::string known_tags = request.header("if-none-match");
  const bool is_cached =
      std::ranges::any_of(split(known_tags, ", "), [&etag](std::string_view tag) {
        return tag == "*" || tag.substr(tag.starts_with("W/") ? 2 : 0) == etag;
      });
  const std::string path = percent_encode(request.path, "/-._~");
  std::string name = percent_encode(request.parameter("filename"), "/-._~");
  if (name.empty()) name = last.to_string() + (is_car ? ".car" : ".bin");
  Response response{
      .status = is_cached ? 304 : 200,
      .type = is_car ? fmt::format("{}; version=1; order=dfs; dups={}", car_media_type,
                                   query.with_repeats ? 'y' : 'n')
                     : std::string(raw_media_type),
      .headers = {{"Etag", etag},
                  {"Cache-Control",
                   fmt::format("{}, {}", is_public ? "public" : "private", cache_for_good)},
                  {"Vary", "Accept"},
                  {"Accept-Ranges", "none"},
                  {"Content-Disposition",
                   fmt::format("attachment; filename=\"{}\"{}", name,
                               name.contains('%') ? "; filename*=UTF-8''" + name : "")},
                  {"X-Ipfs-Path", path}}};
  if (query.was_negotiated)
    response.headers.emplace_back("Content-Location", path + "?" + canonical_query(query));
  return with_cors(std::move(response));
}

Response refusal(int status, std::string_view message) {
  Response response{status,
                    "text/plain; charset=utf-8",
                    fmt::format("{}\n", message),
                    {{"Cache-Control", "no-store"}}};
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer realm=\"dagferry\"");
  if (status == 405) response.headers.emplace_back("Allow", allowed_methods);
  if (status == 429 || status == 503) response.headers.emplace_back("Retry-After", "1");
  return with_cors(std::move(response));
}

Response options_response() {
  return with_cors({.status = 204,
                    .headers = {{"Allow", allowed_methods},
                                {"Access-Control-Allow-Methods", allowed_methods},
                                // The wildcard does not cover Authorization.
                                {"Access-Control-Allow-Headers", "*, Authorization"},
                                {"Access-Control-Max-Age", "86400"}}});
}

}  // namespace dagferry::gateway
