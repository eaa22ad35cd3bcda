#pragma once

#include <functional>

#include "net/host.hpp"

namespace dagferry::net {

// Echoes peers' pings, and measures the round trip with our own.
class Ping final : public Protocol {
 public:
  using Callback = std::move_only_function<void(Result<Duration>)>;

  explicit Ping(Host& host) : host_(&host) {}

  // Calls back exactly once, by Connection::closing_timeout and a keep-alive at the latest.
  void ping(ConnectionId connection, Instant now, Callback callback);

  [[nodiscard]] std::string_view name() const override { return "/ipfs/ping/1.0.0"; }
  [[nodiscard]] bool is_offered(bool /*is_limited*/) const override { return true; }
  void on_accepted(StreamRef stream, Instant now) override;
  void on_data(StreamRef stream, ByteView data, Instant now) override;
  void on_ended(StreamRef stream, Instant now) override;
  void on_failed(StreamRef stream, const Error& error, Instant now) override;
  void on_sent(StreamRef stream, std::size_t bytes, Instant now) override;

 private:
  struct Probe {
    Callback callback;
    Instant sent_at;
    Bytes unechoed;
  };

  void finish(StreamRef stream, Result<Duration> result);

  Host* host_;
  std::map<StreamRef, Probe> probes_;
  // For each of the peers' streams, the bytes that we have yet to echo.
  std::map<StreamRef, std::size_t> echoing_;
};

}  // namespace dagferry::net
