#include "api/gateway_request.hpp"

#include "api/values.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "ipld/block.hpp"

namespace dagferry::api {
namespace {

using Format = GatewayRequest::Format;

constexpr std::string_view car_media_type = "application/vnd.ipld.car";
constexpr std::string_view raw_media_type = "application/vnd.ipld.raw";

// One of the choices in an Accept header.
struct Offer {
  Format format = Format::raw;
  std::map<std::string, std::string> parameters;
  double quality = 1;
};

// The most wanted is first.
std::vector<Offer> offers_in(const std::string& accept) {
  std::vector<Offer> offers;
  for (const std::string_view choice : split(accept, ",")) {
    const std::vector<std::string_view> parts = split(choice, "; \t");
    if (parts.empty() || (parts[0] != car_media_type && parts[0] != raw_media_type)) continue;
    Offer offer{parts[0] == car_media_type ? Format::car : Format::raw};
    for (const std::string_view part : std::span(parts).subspan(1)) {
      const std::vector<std::string_view> pair = split(part, "=\"");
      if (pair.size() == 2) offer.parameters.emplace(pair[0], pair[1]);
    }
    if (const auto quality = offer.parameters.extract("q")) {
      const std::string& text = quality.mapped();
      std::from_chars(text.data(), text.data() + text.size(), offer.quality);
    }
    if (offer.quality > 0) offers.push_back(std::move(offer));
  }
  std::ranges::stable_sort(offers, std::greater(), &Offer::quality);
  return offers;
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

std::optional<std::string> parameter_of(const Request& request, const std::string& name) {
  const auto found = request.query.find(name);
  if (found == request.query.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

// The query wins over the header.
Result<Offer> negotiate(const Request& request) {
  std::vector<Offer> offers = offers_in(lower_case(request.header("accept")));
  if (const auto name = parameter_of(request, "format")) {
    const Format format =
        TRY(parse_choice(*name, "format", {"raw", "car"})) == "car" ? Format::car : Format::raw;
    std::erase_if(offers, [format](const Offer& offer) { return offer.format != format; });
    if (offers.empty()) offers.push_back({format});
  }
  Error trouble = make_error(
      ErrorCode::invalid_argument,
      "this is a trustless gateway; ask with ?format=car or ?format=raw, or accept {} or {}",
      car_media_type, raw_media_type);
  for (Offer& offer : offers) {
    if (offer.format == Format::raw) return offer;
    Result<void> fits;
    for (const std::string name : {"version", "order", "dups"}) {
      if (const auto value = parameter_of(request, "car-" + name)) {
        TRY(check_variant(name, *value));
        offer.parameters[name] = *value;
      }
      if (fits && offer.parameters.contains(name))
        fits = check_variant(name, offer.parameters[name]);
    }
    if (fits) return offer;
    trouble = {ErrorCode::unsupported, fits.error().message};
  }
  return std::unexpected(trouble);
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

}  // namespace

Result<GatewayRequest> GatewayRequest::parse(const Request& request) {
  GatewayRequest asked;
  detail::Exporter::Selection& selection = asked.selection;
  const std::vector<std::string_view> segments = split(request.path, "/");
  if (segments.size() < 2) return fail(ErrorCode::invalid_argument, "the path must be /ipfs/CID");
  const auto root = Cid::parse(segments[1]);
  if (!root) return fail(ErrorCode::invalid_argument, "{}", root.error().message);
  selection.target = {*root, {segments.begin() + 2, segments.end()}};

  Offer offer = TRY(negotiate(request));
  asked.format = offer.format;
  asked.was_negotiated = !parameter_of(request, "format");
  if (asked.format == Format::raw) return asked;
  selection.with_repeats = offer.parameters["dups"] == "y";
  asked.was_negotiated =
      asked.was_negotiated || (selection.with_repeats && !parameter_of(request, "car-dups"));
  const auto scope = parameter_of(request, "dag-scope");
  if (scope) selection.scope = TRY(parse_scope(*scope));
  if (const auto range = parameter_of(request, "entity-bytes")) {
    const ByteRange bytes = TRY(parse_entity_bytes(*range));
    if (!scope) selection.scope = Scope::entity;
    if (selection.scope == Scope::entity) selection.bytes = bytes;
  }
  return asked;
}

std::string GatewayRequest::content_type() const {
  if (format == Format::raw) return std::string(raw_media_type);
  return fmt::format("{}; version=1; order=dfs; dups={}", car_media_type,
                     selection.with_repeats ? 'y' : 'n');
}

std::string GatewayRequest::query() const {
  if (format == Format::raw) return "format=raw";
  std::string text =
      fmt::format("format=car&car-dups={}&dag-scope={}", selection.with_repeats ? 'y' : 'n',
                  std::array{"all", "entity", "block"}.at(std::to_underlying(selection.scope)));
  if (selection.bytes)
    text += fmt::format("&entity-bytes={}:{}", selection.bytes->from, selection.bytes->to);
  return text;
}

std::string GatewayRequest::etag() const {
  const std::string root = selection.target.root.to_string();
  if (format == Format::raw && selection.target.path.empty())
    return fmt::format("\"{}.raw\"", root);
  std::string variant = query();
  for (const std::string& name : selection.target.path) variant += "/" + name;
  return fmt::format("\"{}.{}.{}\"", root, format == Format::raw ? "raw" : "car",
                     to_hex(ipld::sha256(as_bytes(variant))).substr(0, 16));
}

}  // namespace dagferry::api
