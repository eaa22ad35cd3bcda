#pragma once

#include "base/timers.hpp"
#include "net/host.hpp"
#include "net/rate_limiter.hpp"
#include "proto/graphsync/config.hpp"

namespace dagferry::graphsync {

// Answers peers' requests for modes and dates, one on each stream.
class AttributeServer final : public net::Protocol {
 public:
  // Whether we are pushing this root to this peer under this wire ID.
  using PushCheck = std::function<bool(const net::PeerId&, std::uint64_t channel, const Cid& root)>;
  // Whether the application's policy has lately accepted such a request.
  using PolicyCheck = std::function<bool(const net::PeerId&, const Cid& root, const DagCbor&)>;

  AttributeServer(net::Host& host, const Config& config, net::RateLimiter& sending,
                  PolicyCheck was_admitted)
      : host_(&host),
        config_(&config),
        sending_(&sending),
        was_admitted_(std::move(was_admitted)) {}

  void set_push_check(PushCheck is_pushing) { is_pushing_ = std::move(is_pushing); }
  // Ends the streams of pulls that fail the test.
  void revoke(const Gate& test);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return std::min(deadlines_.next(), limited_.next());
  }

  [[nodiscard]] std::string_view name() const override { return attribute_protocol_name; }
  void on_accepted(net::StreamRef ref, Instant now) override;
  void on_data(net::StreamRef ref, ByteView data, Instant now) override;
  void on_ended(net::StreamRef ref, Instant /*now*/) override { reset(ref); }
  void on_failed(net::StreamRef ref, const Error& /*error*/, Instant /*now*/) override {
    reset(ref);
  }
  void on_sent(net::StreamRef ref, std::size_t bytes, Instant now) override;

 private:
  // What a job owns while it runs.
  struct Work {
    std::string peer;
    AttributeRequest request;
    std::optional<AttributeUpload> upload;
    Bytes output;
    bool is_done = false;

    void run(const Config& config, std::span<const LinkChoice> choices);
    Result<void> begin(const Config& config);
  };

  struct Stream {
    net::PeerId peer;
    AttributeRequestReader reader;
    // Null until the request is whole.
    std::shared_ptr<Work> work;
    std::vector<LinkChoice> choices;
    bool is_runnable = false;
    // No job may be queued: one is waiting or running, or the last has run.
    bool is_busy = false;
    // Output that the rate limit has not let through. The first `booked.bytes` go at `booked.at`.
    std::deque<SharedBytes> unwritten;
    net::RateLimiter::Booking booked{0, Instant::min()};
    // Output that is not in the socket, including `unwritten`.
    std::size_t unsent = 0;
    std::size_t upload_memory = 0;
    // This stream's part of `memory_`.
    std::size_t counted_memory = 0;
  };

  static Result<void> read(Stream& stream, ByteView data);
  [[nodiscard]] bool may_ask(const net::PeerId& peer, const AttributeRequest& request) const;
  void reconcile(net::StreamRef ref);
  void start_jobs();
  void finish_job(net::StreamRef ref, Instant now);
  void write_allowed(net::StreamRef ref, Instant now);
  void reset(net::StreamRef ref);

  net::Host* host_;
  const Config* config_;
  net::RateLimiter* sending_;
  PolicyCheck was_admitted_;
  PushCheck is_pushing_;
  std::map<net::StreamRef, Stream> streams_;
  Timers<net::StreamRef> deadlines_;
  // Streams that wait for the rate limit, by when they may write.
  Timers<net::StreamRef> limited_;
  // Streams that wait for a job. They are served round-robin.
  std::set<net::StreamRef> waiting_;
  net::StreamRef last_started_;
  std::size_t jobs_ = 0;
  std::size_t memory_ = 0;
};

}  // namespace dagferry::graphsync
