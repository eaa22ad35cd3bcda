#pragma once

#include "net/rate_limiter.hpp"
#include "net/relay/message_protocol.hpp"
#include "net/relay/messages.hpp"

namespace dagferry::net {

// Carries a relay's circuits: it copies each stream of a pair into the other. A sender gets credit
// only when its bytes have left, so a stream's window is all that a circuit can hold here.
class Splicer final : private MessageProtocol::Successor {
 public:
  // Circuits share this much window, and it bounds what they get beyond the first credit.
  static constexpr std::size_t windows_bytes = 24 << 20;
  static constexpr std::uint32_t window_bytes_min = 64 << 10;
  static constexpr std::uint32_t window_bytes_max = 8 << 20;
  // Peers ping each other far more often.
  static constexpr Duration idle_timeout = std::chrono::minutes(5);

  struct End {
    StreamRef stream;
    MessageProtocol* protocol = nullptr;
  };

  explicit Splicer(Host& host) : host_(&host) {}

  // In bytes a second, of both directions together. Zero is no limit.
  void set_rates(std::uint64_t total, std::uint64_t per_account, Instant now) {
    rates_.set_rates(total, per_account, now);
  }
  // The circuits of one `account` share a rate. `on_end` is called once, and must not call back.
  void join(const std::array<End, 2>& ends, std::string account, CircuitLimit limit,
            std::function<void()> on_end, Instant now);
  void end_all();

  [[nodiscard]] std::size_t circuit_count() const { return circuit_count_; }
  [[nodiscard]] std::uint64_t carried_bytes() const { return carried_bytes_; }

 private:
  struct Circuit {
    std::string account;
    CircuitLimit limit;
    std::function<void()> on_end;
    Instant ends_at = never;
    Instant moved_at;
  };
  // One direction, under the stream that it comes from.
  struct Flow {
    End from;
    StreamRef to;
    std::shared_ptr<Circuit> circuit;
    std::uint32_t window = stream_window_bytes_initial;
    std::uint64_t received_bytes = 0;
    // Held back by a rate, and then written but not sent.
    Bytes held;
    std::size_t unsent = 0;
    RateLimiter::Booking booking{0, Instant::min()};
    bool has_ended = false;
  };

  void on_data(StreamRef stream, ByteView data, Instant now) override;
  void on_ended(StreamRef stream, Instant now) override;
  void on_failed(StreamRef stream, const Error& error, Instant now) override;
  void on_sent(StreamRef stream, std::size_t bytes, Instant now) override;

  void forward(Flow& flow, Instant now);
  void resize_window(Flow& flow, std::size_t by_at_most);
  void end(StreamRef stream, bool is_clean);
  void advance(Instant now);

  Host* host_;
  RateLimiter rates_;
  std::map<StreamRef, Flow> flows_;
  std::size_t circuit_count_ = 0;
  // What windows have beyond their first size.
  std::size_t grown_bytes_ = 0;
  std::uint64_t carried_bytes_ = 0;
  Timers<StreamRef> timers_;
  Alarm alarm_{host_->alarms(), std::bind_front(&Splicer::advance, this)};
};

}  // namespace dagferry::net
