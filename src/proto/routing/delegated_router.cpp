#include "proto/routing/delegated_router.hpp"

#include "base/text.hpp"
#include "ipld/multibase.hpp"
#include "net/url.hpp"
#include "proto/routing/ipns.hpp"
#include "proto/routing/peer_record_reader.hpp"

namespace dagferry::routing {
namespace {

constexpr std::string_view ipns_record_type = "application/vnd.ipfs.ipns-record";

net::HttpRequest router_request(const DelegatedRouter::Config& router, const Question& question) {
  net::HttpRequest request{.ca_file = router.ca_file, .public_only = router.is_built_in};
  if (question.kind != Question::Kind::name) {
    request.url = fmt::format("{}/routing/v1/{}/{}", router.url,
                              question.kind == Question::Kind::peer ? "peers" : "providers",
                              question.cid.to_string());
    request.headers = {"Accept: application/x-ndjson, application/json"};
    return request;
  }
  const std::string name = multibase::encode(multibase::base36, question.cid.bytes());
  request.url = router.role == DelegatedRouter::Role::gateway
                    ? fmt::format("{}/ipns/{}?format=ipns-record", router.url, name)
                    : fmt::format("{}/routing/v1/ipns/{}", router.url, name);
  request.headers = {fmt::format("Accept: {}", ipns_record_type)};
  return request;
}

class RouterQuery final : public Query {
 public:
  RouterQuery(Alarm::Queue& alarms, net::HttpClient& http, const DelegatedRouter::Config& router,
              const Question& question, std::function<void()> wake, Instant now)
      : url_(net::Url::parse(router.url).value_or(net::Url())),
        is_gateway_(router.role == DelegatedRouter::Role::gateway),
        wants_record_(question.kind == Question::Kind::name),
        wake_(std::move(wake)),
        deadline_(now + DelegatedRouter::timeout),
        alarm_(alarms, std::bind_front(&RouterQuery::advance, this)),
        response_(http.get(router_request(router, question), alarm_.ringer())) {
    alarm_.set(deadline_);
  }

 private:
  [[nodiscard]] std::string subject() const override {
    return (is_gateway_ ? "the gateway " : "the router ") + url_.printable;
  }

  void advance(Instant now) {
    if (end_) return;
    Bytes body;
    end_ = response_->read(body);
    if (response_->head()) {
      const Result<bool> wants_more = read(*response_->head(), body);
      if (!wants_more) end_ = std::unexpected(wants_more.error());
      if (wants_more == false) end_.emplace();
    }
    if (!end_ && now >= deadline_) {
      end_ = fail(ErrorCode::timeout, "no whole answer within {}",
                  format_duration(DelegatedRouter::timeout));
    }
    if (end_ && *end_ && !record_.empty()) answers_.records.push_back(std::move(record_));
    if (end_) response_ = nullptr;
    if (!end_) alarm_.set(deadline_);
    if (end_ || !answers_.peers.empty()) wake_();
  }

  // False if the rest of the response is of no use.
  Result<bool> read(const net::HttpHead& head, ByteView body) {
    if (head.status == 404) return false;
    if (head.status != 200) return fail(ErrorCode::rejected, "it answered HTTP {}", head.status);
    const std::size_t bytes_max =
        wants_record_ ? IpnsRecord::bytes_max : DelegatedRouter::answer_bytes_max;
    const ByteView allowed = dagferry::take(body, bytes_max - received_bytes_);
    received_bytes_ += allowed.size();
    if (wants_record_) {
      // The specification lets a router say "none" with any other type.
      if (!head.content_type.starts_with(ipns_record_type)) return false;
      append(record_, allowed);
    } else if (!TRY(read_peers(head.content_type, allowed))) {
      return false;
    }
    if (body.empty()) return true;
    return fail(ErrorCode::limit, "its answer is larger than {}", format_size(bytes_max));
  }

  Result<bool> read_peers(std::string_view type, ByteView body) {
    if (body.empty()) return true;
    const bool is_ndjson = type.starts_with("application/x-ndjson");
    if (!is_ndjson && !type.starts_with("application/json"))
      return fail(ErrorCode::protocol, "it answered with {}, not JSON", quote(type.substr(0, 64)));
    if (!reader_) reader_.emplace(is_ndjson);
    for (Provider& peer : reader_->read(body)) {
      peer.public_only = url_.may_be_public;
      keep_usable(peer);
      answers_.peers.push_back(std::move(peer));
      if (++peer_count_ == DelegatedRouter::peers_max) return false;
    }
    return true;
  }

  net::Url url_;
  bool is_gateway_;
  bool wants_record_;
  std::function<void()> wake_;
  Instant deadline_;
  std::size_t received_bytes_ = 0;
  std::size_t peer_count_ = 0;
  std::optional<PeerRecordReader> reader_;
  Bytes record_;
  Alarm alarm_;
  std::unique_ptr<net::HttpResponse> response_;
};

}  // namespace

std::unique_ptr<Query> DelegatedRouter::ask(const Question& question, std::function<void()> wake,
                                            Instant now) {
  if (config_.role == Role::indexer && question.kind != Question::Kind::providers) return nullptr;
  if (config_.role == Role::gateway && question.kind != Question::Kind::name) return nullptr;
  return std::make_unique<RouterQuery>(*alarms_, http_(), config_, question, std::move(wake), now);
}

}  // namespace dagferry::routing
