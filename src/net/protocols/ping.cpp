#include "net/protocols/ping.hpp"

#include "base/random.hpp"

namespace dagferry::net {
namespace {

constexpr std::size_t ping_bytes = 32;
// An honest peer waits for each echo.
constexpr std::size_t unechoed_bytes_max = 32 * ping_bytes;

}  // namespace

void Ping::ping(ConnectionId connection, Instant now, Callback callback) {
  const auto stream = host_->open_stream(connection, *this);
  if (!stream) return callback(fail(ErrorCode::disconnected, "the connection is gone"));
  Bytes payload(ping_bytes);
  random_bytes(payload);
  probes_[*stream] = {std::move(callback), now, payload};
  host_->write(*stream, SharedBytes(std::move(payload)));
  host_->close_stream(*stream);
}

void Ping::on_accepted(StreamRef stream, Instant /*now*/) { echoing_[stream] = 0; }

void Ping::on_data(StreamRef stream, ByteView data, Instant now) {
  if (const auto echo = echoing_.find(stream); echo != echoing_.end()) {
    echo->second += data.size();
    if (echo->second <= unechoed_bytes_max) {
      return host_->write(stream, SharedBytes(to_bytes(data)));
    }
  } else if (const auto probe = probes_.find(stream); probe != probes_.end()) {
    Bytes& unechoed = probe->second.unechoed;
    if (as_text(unechoed).starts_with(as_text(data))) {
      unechoed.erase(unechoed.begin(), unechoed.begin() + std::ssize(data));
      if (unechoed.empty()) finish(stream, now - probe->second.sent_at);
      return;
    }
  }
  host_->reset_stream(stream);
  finish(stream, fail(ErrorCode::protocol, "the peer's echo differs from our ping"));
}

void Ping::on_sent(StreamRef stream, std::size_t bytes, Instant now) {
  const auto echo = echoing_.find(stream);
  if (echo == echoing_.end()) return;
  echo->second -= bytes;
  host_->release_credit(stream, bytes, now);
}

void Ping::on_ended(StreamRef stream, Instant /*now*/) {
  host_->close_stream(stream);
  finish(stream, fail(ErrorCode::protocol, "the peer did not echo our ping"));
}

void Ping::on_failed(StreamRef stream, const Error& error, Instant /*now*/) {
  finish(stream, std::unexpected(error));
}

void Ping::finish(StreamRef stream, Result<Duration> result) {
  echoing_.erase(stream);
  auto probe = probes_.extract(stream);
  if (!probe.empty()) probe.mapped().callback(std::move(result));
}

}  // namespace dagferry::net
