#include "runtime/gateway_client.hpp"

#include <atomic>
#include <map>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "car/reader.hpp"
#include "net/rate_limiter.hpp"
#include "runtime/http_get.hpp"

namespace dagferry::runtime {
namespace {

using graphsync::Delivery;
using graphsync::Errand;
using graphsync::Status;

constexpr std::size_t errands_per_gateway_max = 8;
// Delivered and not yet used, as for a connection to a peer.
constexpr std::size_t delivered_bytes_max = 6 << 20;
constexpr std::size_t delivery_bytes_target = 512 << 10;
constexpr std::size_t delivered_entry_bytes = 256;
constexpr std::size_t raw_read_bytes = 256 << 10;
constexpr std::size_t explanation_bytes_max = 200;
constexpr std::string_view car_type = "application/vnd.ipld.car";
constexpr std::string_view raw_type = "application/vnd.ipld.raw";

// What a courier shares with the threads of its errands.
struct Gateway {
  const Curl* curl = nullptr;
  std::string url;
  std::string token;
  std::string ca_file;
  GatewayClient::Post post;
  // Used only on the loop's thread, and empty once the courier is gone.
  graphsync::Courier::Deliver deliver;

  std::atomic<std::uint64_t> received_bytes = 0;
  std::atomic<std::uint64_t> rate = 0;
  // Errands that wait for the gateway, and not for us.
  std::atomic<std::size_t> listening = 0;
  std::atomic<bool> lacks_car = false;
  std::atomic<bool> lacks_raw = false;

  std::mutex mutex;
  std::condition_variable_any changed;
  std::size_t delivered_bytes = 0;
  net::TokenBucket schedule;
};

// One errand, on its thread.
class Trip {
 public:
  Trip(std::shared_ptr<Gateway> gateway, Errand errand, std::stop_token stop)
      : gateway_(std::move(gateway)), errand_(std::move(errand)), stop_(std::move(stop)) {}

  void run() {
    ++gateway_->listening;
    const bool prefers_car =
        errand_.reach != Errand::Reach::block ? !gateway_->lacks_car : gateway_->lacks_raw.load();
    Result<Status> status = fetch(prefers_car);
    if (!status && lacks_format_) {
      lacks_format_ = false;
      status = fetch(!prefers_car);
      if (status) (prefers_car ? gateway_->lacks_car : gateway_->lacks_raw) = true;
    }
    batch_.response.status = status.value_or(Status::partial_response);
    if (!status)
      batch_.failure = graphsync::Setback{.error = status.error(), .retry_after = retry_after_};
    hand_over();
    --gateway_->listening;
  }

 private:
  Result<Status> fetch(bool as_car) {
    if (const auto known = ipld::check_hash_supported(errand_.root); !known)
      return fail(ErrorCode::protocol, "{}", known.error().message);
    const char* scope = errand_.reach == Errand::Reach::block ? "block" : "all";
    const std::string accept =
        as_car ? fmt::format("Accept: {}; version=1; order=dfs; dups=n", car_type)
               : fmt::format("Accept: {}", raw_type);
    HttpGet get(*gateway_->curl,
                fmt::format("{}/ipfs/{}?format={}", gateway_->url, errand_.root.to_string(),
                            as_car ? fmt::format("car&dag-scope={}", scope) : "raw"),
                {{accept}, gateway_->token, gateway_->ca_file}, stop_);
    const HttpGet::Head head = TRY(get.read_head());
    if (head.status != 200) return refusal(head, get);
    if (as_car && !head.type.starts_with(car_type)) return not_trustless(head);
    TRY(as_car ? read_car(get) : read_block(head, get));
    return Status::completed_full;
  }

  Result<Status> refusal(const HttpGet::Head& head, HttpGet& get) {
    Bytes body(head.type.contains("html") ? 0 : explanation_bytes_max);
    body.resize(get.read(body).value_or(0));
    const long status = head.status;
    if (status == 404 || status == 410 || status == 451) return Status::failed_not_found;
    retry_after_ = head.retry_after;
    lacks_format_ = status == 400 || status == 406 || status == 415 || status == 501;
    ErrorCode code = status >= 500 && !lacks_format_ ? ErrorCode::peer_failed : ErrorCode::protocol;
    if (status == 401 || status == 403) code = ErrorCode::rejected;
    if (status == 408 || status == 429 || status == 503) code = ErrorCode::busy;
    const char* advice =
        status == 401 && gateway_->token.empty()
            ? "; to give this gateway a token, put a line 'URL TOKEN' in the token file"
            : "";
    return fail(code, "it answered with HTTP status {}{}{}{}", status, body.empty() ? "" : ": ",
                escape(trim(as_text(body))), advice);
  }

  std::unexpected<Error> not_trustless(const HttpGet::Head& head) {
    lacks_format_ = true;
    return fail(ErrorCode::protocol, "it is not a trustless gateway: it answered with {}",
                quote(head.type.substr(0, explanation_bytes_max)));
  }

  Result<void> read_block(const HttpGet::Head& head, HttpGet& get) {
    Bytes body;
    for (std::size_t count = 1; count > 0 && body.size() <= limits::block_bytes;) {
      const std::size_t size = body.size();
      body.resize(size + raw_read_bytes);
      count = TRY(read(get, MutableBytes(body).subspan(size)));
      body.resize(size + count);
    }
    auto block = ipld::Block::verify(errand_.root, Buffer::copy_of(body));
    if (!block && !head.type.starts_with(raw_type)) return not_trustless(head);
    if (!block || body.size() > limits::block_bytes)
      return fail(ErrorCode::corrupt, "it sent bytes that do not match block {}",
                  errand_.root.to_string());
    add(*std::move(block));
    return {};
  }

  Result<void> read_car(HttpGet& get) {
    std::optional<Error> broken;
    bool has_ended = false;
    const auto read_some = [&](MutableBytes out) {
      Result<std::size_t> count = read(get, out);
      if (!count) broken = count.error();
      has_ended = count == 0;
      // The blocks that came before a break are good.
      return count.value_or(0);
    };
    const auto read_all = [&]() -> Result<void> {
      car::Reader reader = TRY(car::Reader::open(read_some));
      while (auto section = TRY(reader.next())) add(std::move(section->block));
      return {};
    };
    const Result<void> parsed = read_all();
    if (broken) return std::unexpected(*broken);
    if (parsed) return {};
    return fail(has_ended ? ErrorCode::disconnected : ErrorCode::corrupt, "{}",
                parsed.error().message);
  }

  Result<std::size_t> read(HttpGet& get, MutableBytes out) {
    if (stop_.stop_requested()) return fail(ErrorCode::interrupted, "interrupted");
    const std::uint64_t rate = gateway_->rate;
    if (rate != 0) out = out.first(std::min(out.size(), net::TokenBucket::quantum(rate)));
    const std::size_t count = TRY(get.read(out, [this] {
      if (!batch_.response.entries.empty()) hand_over();
    }));
    gateway_->received_bytes += count;
    batch_.response.wire_bytes += count;
    if (rate == 0) return count;
    if (!batch_.response.entries.empty()) hand_over();
    std::unique_lock lock(gateway_->mutex);
    const Instant paid_at = gateway_->schedule.book(count, rate, std::chrono::steady_clock::now());
    --gateway_->listening;
    gateway_->changed.wait_until(lock, stop_, paid_at, [] { return false; });
    ++gateway_->listening;
    return count;
  }

  void add(ipld::Block block) {
    batch_bytes_ += delivered_entry_bytes + block.data().size();
    Cid cid = block.cid();
    batch_.response.entries.push_back({std::move(cid), graphsync::Action::present,
                                       std::make_shared<const ipld::Block>(std::move(block))});
    if (batch_bytes_ >= delivery_bytes_target) hand_over();
  }

  void hand_over() {
    const std::size_t bytes = std::max(std::exchange(batch_bytes_, 0), delivered_entry_bytes);
    Delivery delivery = std::exchange(batch_, {});
    delivery.errand = errand_.id;
    {
      std::unique_lock lock(gateway_->mutex);
      --gateway_->listening;
      gateway_->changed.wait(lock, stop_,
                             [this] { return gateway_->delivered_bytes < delivered_bytes_max; });
      ++gateway_->listening;
      if (stop_.stop_requested()) return;
      gateway_->delivered_bytes += bytes;
    }
    std::shared_ptr<void> held(nullptr, [gateway = gateway_, bytes](void*) {
      const std::scoped_lock lock(gateway->mutex);
      gateway->delivered_bytes -= bytes;
      gateway->changed.notify_all();
    });
    gateway_->post([gateway = gateway_, delivery = std::move(delivery),
                    held = std::move(held)](Instant now) mutable {
      if (gateway->deliver) gateway->deliver(std::move(delivery), std::move(held), now);
    });
  }

  std::shared_ptr<Gateway> gateway_;
  Errand errand_;
  std::stop_token stop_;
  Delivery batch_;
  std::size_t batch_bytes_ = 0;
  bool lacks_format_ = false;
  Duration retry_after_{};
};

class GatewayCourier final : public graphsync::Courier {
 public:
  GatewayCourier(std::shared_ptr<Gateway> gateway, Workers& workers, std::stop_token stopping)
      : gateway_(std::move(gateway)), workers_(&workers), stopping_(std::move(stopping)) {}
  GatewayCourier(const GatewayCourier&) = delete;
  GatewayCourier& operator=(const GatewayCourier&) = delete;

  ~GatewayCourier() override {
    gateway_->deliver = nullptr;
    for (const auto& [id, stop] : stops_) stop.request_stop();
  }

  void start(const Errand& errand) override {
    workers_->submit([gateway = gateway_, errand, stop = stops_[errand.id], stopping = stopping_] {
      const std::stop_callback on_stopping(stopping, [&stop] { stop.request_stop(); });
      if (!stop.stop_requested()) Trip(gateway, errand, stop.get_token()).run();
    });
  }

  void recall(graphsync::ErrandId errand) override {
    if (const auto recalled = stops_.extract(errand)) recalled.mapped().request_stop();
  }

  void limit_rate(std::uint64_t rate) override { gateway_->rate = rate; }
  [[nodiscard]] std::size_t errands_max() const override { return errands_per_gateway_max; }
  [[nodiscard]] std::uint64_t received_bytes() const override { return gateway_->received_bytes; }
  [[nodiscard]] bool is_holding_back() const override { return gateway_->listening == 0; }

 private:
  std::shared_ptr<Gateway> gateway_;
  Workers* workers_;
  std::stop_token stopping_;
  std::map<graphsync::ErrandId, std::stop_source> stops_;
};

}  // namespace

Result<std::shared_ptr<graphsync::Courier>> GatewayClient::open(
    const std::string& url, const std::string& token, const std::string& ca_file,
    graphsync::Courier::Deliver deliver) {
  TRY(workers_->start());
  auto gateway = std::make_shared<Gateway>();
  gateway->curl = TRY(Curl::get());
  gateway->url = url;
  gateway->token = token;
  gateway->ca_file = ca_file;
  gateway->post = post_;
  gateway->deliver = std::move(deliver);
  return std::make_shared<GatewayCourier>(std::move(gateway), *workers_, stopping_.get_token());
}

void GatewayClient::stop() {
  stopping_.request_stop();
  workers_ = nullptr;
}

}  // namespace dagferry::runtime
