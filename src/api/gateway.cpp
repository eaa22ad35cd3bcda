#include "api/gateway.hpp"

#include "base/text.hpp"

namespace dagferry::api {
namespace {

constexpr std::size_t car_batch_bytes = 256 << 10;
constexpr Duration pacing_nap_max = std::chrono::milliseconds(50);
// The specification's figure, which is 48 weeks.
constexpr std::string_view cache_for_good = "max-age=29030400, immutable";

Response gateway_error(int status, std::string_view message) {
  Response response{status,
                    "text/plain; charset=utf-8",
                    fmt::format("{}\n", message),
                    {{"Cache-Control", "no-store"}}};
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer realm=\"dagferry\"");
  if (status == 405) response.headers.emplace_back("Allow", "GET, HEAD");
  if (status == 429 || status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

int gateway_status_of(const Error& error, const Request& request) {
  switch (error.code) {
    case ErrorCode::invalid_argument:
      return 400;
    case ErrorCode::not_found:
      return request.header("cache-control").contains("only-if-cached") ? 412 : 404;
    default:
      return 500;
  }
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const bool is_plain =
        std::isalnum(static_cast<unsigned char>(c)) != 0 || std::string_view("/-._~").contains(c);
    encoded += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<std::uint8_t>(c));
  }
  return encoded;
}

bool is_cached_by_client(const Request& request, std::string_view etag) {
  const std::string tags = request.header("if-none-match");
  return std::ranges::any_of(split(tags, ", "), [etag](std::string_view tag) {
    return tag == "*" || tag.substr(tag.starts_with("W/") ? 2 : 0) == etag;
  });
}

std::string disposition_of(const Request& request, const GatewayRequest& asked, const Cid& last) {
  const auto given = request.query.find("filename");
  const std::string name =
      given != request.query.end() && !given->second.empty()
          ? percent_encode(given->second)
          : last.to_string() + (asked.format == GatewayRequest::Format::car ? ".car" : ".bin");
  return fmt::format("attachment; filename=\"{}\"{}", name,
                     name.contains('%') ? "; filename*=UTF-8''" + name : "");
}

}  // namespace

Result<std::unique_ptr<Gateway>> Gateway::open(const Endpoint& endpoint, Node& node) {
  auto gateway = std::make_unique<Gateway>(node);
  gateway->server_ = TRY(Server::listen(
      endpoint, [self = gateway.get()](const Request& request) { return self->handle(request); }));
  return gateway;
}

Response Gateway::handle(const Request& request) {
  if (!is_started_) return gateway_error(503, "the gateway is starting");
  if (request.method != "GET" && request.method != "HEAD")
    return gateway_error(405, "only GET and HEAD are allowed");
  const Result<detail::Grant> grant = exporter_.admit(request.client, request.bearer_token());
  if (!grant) return gateway_error(401, grant.error().message);
  if (request.path.starts_with("/ipns/")) return gateway_error(501, "this gateway has no IPNS");
  if (!request.path.starts_with("/ipfs/"))
    return gateway_error(404, "this is a trustless gateway; ask for /ipfs/CID?format=car");
  const Seat seat = take_seat(request.client);
  if (!seat) return gateway_error(429, "too many requests are running");
  Result<Response> response = answer(request, *grant, seat);
  return response ? *std::move(response)
                  : gateway_error(gateway_status_of(response.error(), request),
                                  response.error().message);
}

Result<Response> Gateway::answer(const Request& request, const detail::Grant& grant,
                                 const Seat& seat) {
  const Result<GatewayRequest> asked = GatewayRequest::parse(request);
  if (!asked)
    return gateway_error(asked.error().code == ErrorCode::unsupported ? 406 : 400,
                         asked.error().message);
  const Cid last = TRY(exporter_.resolve(grant, asked->selection.target));
  const bool is_open = exporter_.is_public(grant);
  const std::string path = percent_encode(request.path);
  Response response{
      .type = asked->content_type(),
      .headers = {
          {"Etag", asked->etag()},
          {"Cache-Control", fmt::format("{}, {}", is_open ? "public" : "private", cache_for_good)},
          {"Vary", "Accept"},
          {"Accept-Ranges", "none"},
          {"Content-Disposition", disposition_of(request, *asked, last)},
          {"X-Ipfs-Path", path}}};
  if (is_open) response.headers.emplace_back("Access-Control-Allow-Origin", "*");
  if (asked->was_negotiated)
    response.headers.emplace_back("Content-Location", path + "?" + asked->query());
  if (is_cached_by_client(request, asked->etag())) {
    response.status = 304;
  } else if (asked->format == GatewayRequest::Format::raw) {
    const SharedBytes block = TRY(exporter_.read_block(grant, last));
    response.stream_bytes = block.size();
    response.stream = [this, request, seat, block](Stream& stream) {
      return send(stream, request, block.view());
    };
  } else {
    response.stream = [this, request, grant, seat, last,
                       selection = asked->selection](Stream& stream) {
      return send_car(stream, request, grant, selection, last);
    };
    // The length of a section that never comes.
    response.sign_of_failure = "\x7f";
  }
  return response;
}

Gateway::Seat Gateway::take_seat(const std::string& client) {
  const Limits limits = exporter_.limits();
  const std::scoped_lock lock(mutex_);
  const auto known = seats_.find(client);
  if (seat_count_ >= limits.running ||
      (known != seats_.end() && known->second >= limits.running_per_peer))
    return nullptr;
  ++seats_[client];
  ++seat_count_;
  return {this, [this, client](void*) {
            const std::scoped_lock again(mutex_);
            --seat_count_;
            if (--seats_.at(client) == 0) seats_.erase(client);
          }};
}

Result<void> Gateway::send_car(Stream& stream, const Request& request, const detail::Grant& grant,
                               const detail::Exporter::Selection& selection,
                               const Cid& root) const {
  Bytes batch;
  const Result<void> walked =
      exporter_.write_car(grant, selection, root, [&](ByteView bytes) -> Result<void> {
        if (batch.size() + bytes.size() > car_batch_bytes)
          TRY(send(stream, request, std::exchange(batch, {})));
        if (bytes.size() > car_batch_bytes) return send(stream, request, bytes);
        append(batch, bytes);
        return {};
      });
  // The blocks before a missing one are of use.
  TRY(send(stream, request, batch));
  return walked;
}

Result<void> Gateway::send(Stream& stream, const Request& request, ByteView bytes) const {
  while (!bytes.empty()) {
    // The rules may have been reloaded.
    TRY(exporter_.authorize(request.bearer_token()));
    const auto [size, due] = exporter_.book(request.client, bytes.size());
    for (Instant now; (now = std::chrono::steady_clock::now()) < due && !stream.is_stopped();)
      std::this_thread::sleep_for(std::min(due - now, pacing_nap_max));
    TRY(stream.write(as_text(take(bytes, size))));
  }
  return {};
}

}  // namespace dagferry::api
