// The gateway's route: who may ask, how many at once, and how fast their bodies are sent.

#include "api/permits.hpp"
#include "node/exporter.hpp"
#include "runtime/http_server.hpp"

namespace dagferry {
namespace {

// Each holds a walk and a block in memory, whatever Limits::running allows.
constexpr std::size_t gateway_responses_max = 256;

// A block or a CAR, handed out at the node's send rates for as long as its token holds.
struct PacedBody {
  Result<std::optional<net::http::Slice>> operator()() {
    exporter.count_sent(std::exchange(slice_bytes, 0));
    if (unsent.empty()) {
      if (!TRY(has_more)) return std::nullopt;
      buffer.clear();
      // The blocks before a missing one are still sent.
      has_more = car->append_to(buffer);
      if (!has_more) buffer.push_back(gateway::truncation_mark);
      unsent = buffer;
    }
    // The rules may have been reloaded.
    if (const auto readable = exporter.authorize(token); !readable) {
      has_more = std::unexpected(readable.error());
      unsent = {&gateway::truncation_mark, car ? 1U : 0U};
    }
    const auto [size, due] = exporter.book(client, unsent.size());
    slice_bytes = size;
    return net::http::Slice{as_text(take(unsent, size)), due};
  }

  detail::Exporter exporter;
  api::Permit permit;
  std::string client;
  std::string token;
  // Null for a block.
  std::unique_ptr<detail::CarExport> car;
  Result<bool> has_more = true;
  Bytes buffer;
  ByteView unsent;
  std::size_t slice_bytes = 0;
};

}  // namespace

class detail::Gateway {
 public:
  explicit Gateway(Node& node) : exporter_(node) {}

  Result<void> start(const Serving& serving, const Result<void>& token_safety) {
    if (!exporter_.authorize("")) TRY(token_safety);
    const std::scoped_lock lock(mutex_);
    if (serving_) return fail(ErrorCode::busy, "the gateway has been started already");
    token_safety_ = token_safety;
    serving_ = serving;
    return {};
  }

  net::http::Response answer(const net::http::Request& request) {
    using gateway::refusal;
    if (request.method == "OPTIONS") return gateway::options_response();
    if (const std::scoped_lock lock(mutex_); !serving_)
      return refusal(503, "the gateway is starting");
    if (request.method != "GET" && request.method != "HEAD")
      return refusal(405, "only GET, HEAD and OPTIONS are allowed");
    // The rules can come to ask for a token after the start.
    const std::string token = token_safety_ ? request.bearer_token() : "";
    const Result<ReadScope> readable = exporter_.admit(request.client, token);
    if (!readable && !token_safety_) return refusal(403, token_safety_.error().message);
    if (!readable) return refusal(401, readable.error().message);
    if (request.path.starts_with("/ipns/")) return refusal(501, "this gateway has no IPNS");
    if (!request.path.starts_with("/ipfs/"))
      return refusal(404, "this is a trustless gateway; ask for /ipfs/CID?format=car");
    const Result<gateway::Query> query = gateway::Query::parse(request);
    if (!query)
      return refusal(query.error().code == ErrorCode::unsupported ? 406 : 400,
                     query.error().message);
    const Limits limits = exporter_.limits();
    api::Permit permit = permits_.acquire(request.client, limits.running_per_peer,
                                          std::min(limits.running, gateway_responses_max));
    if (!permit) return refusal(429, "too many requests are running");

    auto response =
        serve(request, *query, *readable, {exporter_, std::move(permit), request.client, token});
    if (response) return *std::move(response);
    const auto& [code, message] = response.error();
    if (code != ErrorCode::not_found)
      return refusal(code == ErrorCode::invalid_argument ? 400 : 500, message);
    return refusal(request.header("cache-control").contains("only-if-cached") ? 412 : 404, message);
  }

 private:
  Result<net::http::Response> serve(const net::http::Request& request, const gateway::Query& query,
                                    const ReadScope& readable, PacedBody body) const {
    const Cid last = TRY(exporter_.resolve(readable, query.target));
    auto response = gateway::response_head(request, query, last, exporter_.is_public(readable));
    if (response.status != 200) return response;
    if (query.format == gateway::Query::Format::car) {
      body.car = TRY(exporter_.export_car(readable, query, last));
    } else {
      body.unsent = body.buffer = to_bytes(TRY(exporter_.read_block(readable, last)).view());
      body.has_more = false;
      response.stream_bytes = body.buffer.size();
    }
    response.stream = std::move(body);
    return response;
  }

  Exporter exporter_;
  api::Permits permits_;
  std::mutex mutex_;
  // Both are set once, by start().
  std::optional<Serving> serving_;
  Result<void> token_safety_;
};

Result<GatewayServer> GatewayServer::open(Node& node, const HttpOptions& options) {
  const auto routes = std::make_shared<detail::Gateway>(node);
  const auto refuse = [](int status, const Error& error) {
    return gateway::refusal(status, error.message);
  };
  HttpServer server = TRY(runtime::listen_for_http(
      options, {"gateway", false, std::bind_front(&detail::Gateway::answer, routes), refuse}));
  return GatewayServer(std::move(server), *routes);
}

Result<void> GatewayServer::start(const Serving& serving) const {
  return gateway_->start(serving, check_tokens_are_safe());
}

}  // namespace dagferry
