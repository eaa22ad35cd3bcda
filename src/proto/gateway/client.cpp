#include "proto/gateway/client.hpp"

#include <deque>
#include <map>

#include "net/url.hpp"
#include "proto/gateway/client_exchange.hpp"

namespace dagferry::gateway {
namespace {

using fetch::RequestId;

// How many requests a gateway is given at once. A 429 lowers that, and time raises it again.
class RequestWindow {
 public:
  // A longer Retry-After fails the source, so that the user sees the wait.
  static constexpr Duration pause_max = std::chrono::seconds(10);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] Instant paused_until() const { return paused_until_; }

  // `others` were running when one more was refused.
  void on_throttled(std::size_t others, Duration retry_after, Instant now) {
    size_ = std::clamp<std::size_t>(others, 1, size_);
    const Duration pause = std::min(retry_after, pause_max);
    paused_until_ = std::max(paused_until_, now + pause);
    // Trying a larger window may cost another pause, which should stay a tenth of the time.
    grows_at_ = now + growth_interval + 10 * pause;
  }

  void on_success(Instant now) {
    if (size_ == size_max || now < grows_at_) return;
    ++size_;
    grows_at_ = now + growth_interval;
  }

 private:
  static constexpr std::size_t size_max = 8;
  static constexpr Duration growth_interval = std::chrono::seconds(5);

  std::size_t size_ = size_max;
  Instant paused_until_ = Instant::min();
  Instant grows_at_ = Instant::min();
};

// A request is usually one exchange. After an ambiguous error, such as a 504, the client probes
// the gateway with a block that it is known to have. If that fails too, the source has failed.
// If not, the root alone is asked for again, and after a few such rounds it counts as lacking.
class Client final : public fetch::Source {
 public:
  Client(net::HttpClient& http, JobQueue jobs, Endpoint endpoint, std::string name)
      : http_(&http),
        jobs_(std::move(jobs)),
        endpoint_(std::move(endpoint)),
        name_(std::move(name)) {}

  [[nodiscard]] std::string name() const override { return name_; }

  [[nodiscard]] fetch::Capabilities capabilities() const override {
    return {.subtrees = has_cars_ && has_ordered_cars_, .in_flight_max = window_.size()};
  }

  [[nodiscard]] fetch::Activity activity() const override {
    fetch::Activity activity{.link = link_, .data_is_due = running() > 0};
    if (is_full()) activity.held_back_by = WaitingOn::disk;
    return activity;
  }

  // Kubo searches for 30 s, which is our default stall interval, before it answers 504. So the wait
  // for an answer's first byte may take a few checks longer.
  void keep_alive(const fetch::Activity& /*activity*/, Instant /*now*/) override {
    if (grace_checks_ == 0) return;
    --grace_checks_;
    ++link_.heartbeats;
  }

  void connect(Instant /*now*/) override {
    is_connected_ = true;
    events_.emplace_back(std::nullopt, fetch::Connected());
  }

  void disconnect(const std::optional<Error>& /*stall*/, Instant /*now*/) override {
    is_connected_ = false;
    requests_.clear();
    events_.clear();
  }

  void request(const fetch::Request& request, Instant /*now*/) override {
    // The source may have failed since it was last polled.
    if (!is_connected_) return;
    if (const auto known = ipld::check_hash_supported(request.root); !known)
      return fail_source({ErrorCode::protocol, known.error().message});
    requests_[request.id] = {request.root, std::holds_alternative<fetch::Subtree>(request.shape)};
  }

  void cancel(RequestId request, Instant /*now*/) override {
    requests_.erase(request);
    std::erase_if(events_, [request](const auto& queued) { return queued.first == request; });
  }

  std::optional<fetch::Event> poll(Instant now) override {
    if (!is_full()) {
      for (auto next = requests_.begin(); is_connected_ && next != requests_.end();) {
        auto& [id, request] = *next++;
        if (request.exchange) advance(id, request, now);
      }
    }
    start_waiting(now);
    if (events_.empty()) return std::nullopt;
    fetch::Event event = std::move(events_.front().second);
    events_.pop_front();
    return event;
  }

  [[nodiscard]] Instant poll_timeout() const override { return resume_at_; }

 private:
  // Of Blocks events that are queued or in use, as for a connection to a peer.
  static constexpr std::size_t reserved_bytes_max = 6 << 20;
  static constexpr std::size_t entry_overhead_bytes = 256;
  static constexpr int grace_checks_max = 2;
  // A block is lacking after this many ambiguous errors, or once they have taken this long.
  static constexpr int ambiguous_errors_max = 4;
  static constexpr Duration ambiguous_time_max = std::chrono::seconds(20);

  struct Request {
    Cid root;
    bool is_subtree = false;
    // Null while the request waits for room in the window.
    std::unique_ptr<Exchange> exchange;
    // Set once the gateway has refused one format.
    std::optional<bool> retries_as_car;
    // Another exchange has run beside this one.
    bool had_company = false;
    bool has_root = false;
    std::uint64_t unreported_bytes = 0;

    // Set while the exchange is a probe: the error that it is to explain.
    std::optional<Verdict> probing_for;
    // Both count only exchanges for the root alone.
    int ambiguous_errors = 0;
    Instant first_asked_at = never;
  };

  [[nodiscard]] bool is_full() const { return memory_->used >= reserved_bytes_max; }

  [[nodiscard]] std::size_t running() const {
    return static_cast<std::size_t>(std::ranges::count_if(
        requests_, [](const auto& one) { return one.second.exchange != nullptr; }));
  }

  void start_waiting(Instant now) {
    resume_at_ = never;
    for (auto& [id, request] : requests_) {
      if (request.exchange || running() >= window_.size()) continue;
      if (now < window_.paused_until()) {
        resume_at_ = window_.paused_until();
        return;
      }
      start(request, now);
    }
  }

  void start(Request& request, Instant now) {
    request.had_company = running() > 0;
    if (!request.had_company) grace_checks_ = grace_checks_max;
    for (auto& [id, other] : requests_) other.had_company = other.had_company || &other != &request;
    const bool wants_subtree = request.is_subtree && capabilities().subtrees;
    const bool is_car = request.retries_as_car.value_or(wants_subtree || !has_raw_blocks_);
    const Exchange::Target target{request.probing_for ? probe_cid_ : request.root, is_car,
                                  is_car && wants_subtree};
    if (!target.is_subtree && !request.probing_for)
      request.first_asked_at = std::min(request.first_asked_at, now);
    request.exchange = std::make_unique<Exchange>(*http_, endpoint_, target, [this] { wake(); });
  }

  void advance(RequestId id, Request& request, Instant now) {
    const std::uint64_t before = link_.received_bytes;
    auto [blocks, verdict] = request.exchange->poll(jobs_, link_.received_bytes);
    request.unreported_bytes += link_.received_bytes - before;
    if (link_.received_bytes > before) grace_checks_ = 0;
    if (!blocks.empty()) {
      if (request.probing_for) return conclude(id, request, {}, now);
      if (request.exchange->target().is_subtree && !request.has_root &&
          blocks.front().cid() != request.root) {
        // A CAR that does not start at its root cannot be verified as it streams.
        has_ordered_cars_ = false;
        return end(id, fetch::Ended::How::dropped);
      }
      deliver(id, request, std::move(blocks));
    }
    if (verdict) conclude(id, request, *std::move(verdict), now);
  }

  void deliver(RequestId id, Request& request, std::vector<ipld::Block> blocks) {
    fetch::Blocks event{.request = id, .wire_bytes = std::exchange(request.unreported_bytes, 0)};
    event.entries.reserve(blocks.size());
    std::size_t bytes = 0;
    for (ipld::Block& block : blocks) {
      bytes += entry_overhead_bytes + block.data().size();
      if (!request.has_root && block.cid() == request.root) {
        request.has_root = true;
        if (block.data().size() < probe_bytes_) {
          probe_cid_ = block.cid();
          probe_bytes_ = block.data().size();
        }
      }
      Cid cid = block.cid();
      event.entries.push_back({std::move(cid), fetch::Entry::Kind::present,
                               std::make_shared<const ipld::Block>(std::move(block))});
    }
    event.memory = Reservation(memory_, bytes);
    events_.emplace_back(id, std::move(event));
  }

  // The exchange is over. The request ends, or else waits for its next exchange.
  void conclude(RequestId id, Request& request, Verdict verdict, Instant now) {
    using enum Verdict::Kind;
    using How = fetch::Ended::How;
    const Exchange::Target target = std::exchange(request.exchange, nullptr)->target();
    grace_checks_ = grace_checks_max;
    if (verdict.kind == wrong_format && !request.retries_as_car) {
      request.retries_as_car = !target.is_car;
      return;
    }
    const bool format_works =
        verdict.kind == complete || verdict.kind == not_found || request.has_root;
    if (std::exchange(request.retries_as_car, std::nullopt) && format_works) {
      has_cars_ = target.is_car;
      has_raw_blocks_ = !target.is_car;
    }

    if (verdict.kind == throttled) {
      window_.on_throttled(running(), verdict.retry_after, now);
      if (request.had_company && verdict.retry_after <= RequestWindow::pause_max)
        return end(id, How::dropped);
      return fail_source(verdict.error, verdict.retry_after);
    }
    if (request.probing_for) return conclude_probe(id, request, verdict.kind == complete, now);
    if (request.has_root) {
      if (verdict.kind == complete) {
        window_.on_success(now);
        return end(id, How::finished);
      }
      // A break is also how a gateway says that it lacks the next block. Asking for the rest tells.
      if (verdict.error.code == ErrorCode::disconnected) return end(id, How::dropped);
    } else if (verdict.kind == complete || verdict.kind == not_found) {
      return end(id, How::dont_have);
    } else if (verdict.kind == withheld) {
      return end_with_reason(id, verdict.error);
    } else if (verdict.kind == ambiguous) {
      // The gateway may take a whole stall interval over each such answer.
      ++link_.heartbeats;
      // The error may be about any block of a subtree, so the root is next asked for alone.
      request.is_subtree = false;
      if (!target.is_subtree) ++request.ambiguous_errors;
      request.probing_for = std::move(verdict);
      return;
    }
    fail_source(verdict.error, verdict.retry_after);
  }

  void conclude_probe(RequestId id, Request& request, bool gateway_works, Instant now) {
    const Verdict verdict = *std::exchange(request.probing_for, std::nullopt);
    if (!gateway_works) return fail_source(verdict.error, verdict.retry_after);
    if (request.ambiguous_errors == ambiguous_errors_max ||
        (request.ambiguous_errors > 0 && now - request.first_asked_at >= ambiguous_time_max))
      end_with_reason(id, verdict.error);
  }

  void end(RequestId id, fetch::Ended::How how, std::optional<Error> why_missing = {}) {
    requests_.erase(id);
    events_.emplace_back(id, fetch::Ended{id, how, std::move(why_missing)});
  }

  void end_with_reason(RequestId id, const Error& reason) {
    end(id, fetch::Ended::How::dont_have,
        make_error(ErrorCode::not_found, "{}: {}", name_, reason.message));
  }

  void fail_source(const Error& error, Duration retry_after = {}) {
    const bool is_final = error.code == ErrorCode::protocol || error.code == ErrorCode::corrupt ||
                          error.code == ErrorCode::rejected || error.code == ErrorCode::io;
    events_.emplace_back(std::nullopt, fetch::Failed{error, !is_final, retry_after});
    is_connected_ = false;
    requests_.clear();
  }

  net::HttpClient* http_;
  JobQueue jobs_;
  Endpoint endpoint_;
  std::string name_;

  // What has been learned of the gateway, which outlasts a disconnection.
  bool has_cars_ = true;
  bool has_raw_blocks_ = true;
  bool has_ordered_cars_ = true;
  RequestWindow window_;
  // The smallest root that it has served. That proves more than the empty block, which a gateway
  // can serve without its store.
  Cid probe_cid_ = quirks::probe_cid();
  std::size_t probe_bytes_ = SIZE_MAX;

  bool is_connected_ = false;
  std::map<RequestId, Request> requests_;
  // Each with its request, if it is about one.
  std::deque<std::pair<std::optional<RequestId>, fetch::Event>> events_;
  std::shared_ptr<Account> memory_ = std::make_shared<Account>();
  net::LinkStats link_;
  int grace_checks_ = 0;
  Instant resume_at_ = never;
};

}  // namespace

Result<std::unique_ptr<fetch::Source>> open_source(net::HttpClient& http, JobQueue jobs,
                                                   Endpoint endpoint) {
  std::string name = TRY(net::Url::parse(endpoint.url)).printable;
  return std::make_unique<Client>(http, std::move(jobs), std::move(endpoint), std::move(name));
}

}  // namespace dagferry::gateway
