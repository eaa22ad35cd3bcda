#include "support/simulated_gateway.hpp"

#include "car/writer.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

// One reply on its way to the client.
struct ReplyStream : std::enable_shared_from_this<ReplyStream> {
  Simulation* simulation = nullptr;
  Endpoint* endpoint = nullptr;
  std::function<void()> wake;
  SimulatedGateway::Reply reply;
  std::size_t piece_bytes_max = 1;
  Duration piece_time{};
  std::shared_ptr<const void> slot;
  Error failure{ErrorCode::disconnected, "the response broke off: the connection was reset"};

  std::size_t sent = 0;
  bool is_held_back = false;
  std::optional<net::HttpHead> head;
  Bytes unread;
  std::optional<Result<void>> end;

  void send_after(Duration delay) {
    simulation->schedule(delay, *endpoint, [weak = weak_from_this()] {
      if (const auto stream = weak.lock()) stream->send();
    });
  }

  void send() {
    using enum SimulatedGateway::Reply::End;
    is_held_back = unread.size() >= net::HttpResponse::unread_bytes_max;
    if (is_held_back) return;
    ByteView rest = ByteView(reply.body).subspan(sent);
    if (!rest.empty()) {
      const ByteView piece = take(rest, 1 + simulation->pick(piece_bytes_max));
      append(unread, piece);
      sent += piece.size();
      head = reply.head;
      send_after(piece_time);
    } else if (reply.end == whole) {
      head = reply.head;
      end.emplace();
    } else if (reply.end == broken) {
      if (reply.head.status == 200) head = reply.head;
      end = std::unexpected(failure);
    }
    if (end) slot = nullptr;
    wake();
  }
};

class SimulatedResponse final : public net::HttpResponse {
 public:
  explicit SimulatedResponse(std::shared_ptr<ReplyStream> stream) : stream_(std::move(stream)) {}

  [[nodiscard]] const std::optional<net::HttpHead>& head() const override { return stream_->head; }

  std::optional<Result<void>> read(Bytes& body) override {
    body = std::exchange(stream_->unread, {});
    if (std::exchange(stream_->is_held_back, false)) stream_->send_after(stream_->piece_time);
    return stream_->end;
  }

 private:
  std::shared_ptr<ReplyStream> stream_;
};

}  // namespace

SimulatedGateway::Reply SimulatedGateway::Reply::text(int status, std::string_view body,
                                                      Duration retry_after) {
  return {{status, "text/plain", retry_after}, to_bytes(as_bytes(body))};
}

SimulatedGateway::Reply SimulatedGateway::Reply::car(Dag& dag, const Cid& root,
                                                     std::span<const Cid> cids) {
  Reply reply{{200, "application/vnd.ipld.car; version=1"}, car::encode_header({&root, 1})};
  for (const Cid& cid : cids) {
    const std::optional<Bytes> block = must(dag.get(cid));
    if (!block) {
      reply.end = End::broken;
      break;
    }
    append(reply.body, car::encode_section_head(cid, block->size()));
    append(reply.body, *block);
  }
  return reply;
}

SimulatedGateway::Reply SimulatedGateway::answer(const Request& request) {
  Reply reply = Reply::text(404);
  if (std::optional<Bytes> block = must(dag_->get(request.root)); block && !request.is_car) {
    reply = {{200, "application/vnd.ipld.raw"}, *std::move(block)};
  } else if (block) {
    reply = Reply::car(*dag_, request.root,
                       request.is_subtree ? first_occurrences(walk(*dag_, request.root).cids)
                                          : std::vector{request.root});
  }
  if (fault) fault(request, reply);
  return reply;
}

std::unique_ptr<net::HttpResponse> SimulatedHttp::get(const net::HttpRequest& request,
                                                      std::function<void()> wake) {
  const auto stream = std::make_shared<ReplyStream>();
  stream->simulation = simulation_;
  stream->endpoint = endpoint_;
  stream->wake = std::move(wake);
  const std::string& url = request.url;
  const std::size_t path_at = url.find("/ipfs/");
  if (const auto found = gateways.find(url.substr(0, path_at)); found == gateways.end()) {
    stream->reply.end = SimulatedGateway::Reply::End::broken;
    stream->failure = {ErrorCode::unreachable, "cannot connect: the connection was refused"};
  } else {
    SimulatedGateway& gateway = *found->second;
    const std::size_t cid_at = path_at + std::string_view("/ipfs/").size();
    gateway.requests.push_back({must(Cid::parse(url.substr(cid_at, url.find('?') - cid_at))),
                                url.contains("format=car"), url.contains("dag-scope=all"),
                                request.token, simulation_->now()});
    if (gateway.open() >= gateway.open_max) {
      ++gateway.refused;
      stream->reply = SimulatedGateway::Reply::text(429, "too many requests", gateway.retry_after);
    } else {
      stream->reply = gateway.answer(gateway.requests.back());
      stream->slot = gateway.open_;
    }
    stream->piece_bytes_max = gateway.piece_bytes_max;
    stream->piece_time = gateway.piece_time;
  }
  stream->send_after(stream->reply.delay);
  return std::make_unique<SimulatedResponse>(stream);
}

}  // namespace dagferry::test
