#include "net/tcp/tcp_session.hpp"

namespace dagferry::net {
namespace {

// Large enough to make a system call worth while, small enough to stay in the processor's cache.
constexpr std::size_t transmit_bytes = 480 << 10;

}  // namespace

Result<void> TcpSession::handle_bytes(ByteView input, Instant now, Listener& listener) {
  carrier_->on_output(id_);
  if (yamux_) yamux_->handle_sign_of_life(now);
  while (true) {
    const std::size_t offered = input.size();
    const ByteView plaintext = TRY(upgrader_.open(input, room_for_payload(listener)));
    undecrypted_bytes_ = plaintext.empty() && yamux_ ? undecrypted_bytes_ + offered : 0;
    if (!yamux_ && upgrader_.established()) {
      yamux_ = std::make_unique<Yamux>(upgrader_.side(), inbound_streams_max_, now);
    }
    if (plaintext.empty()) return {};
    TRY(yamux_->handle_bytes(plaintext, now, listener));
  }
}

// No more than the frame has left, so that all of what is put there is the stream's own.
MutableBytes TcpSession::room_for_payload(Listener& listener) const {
  if (!yamux_) return {};
  const auto [id, size] = yamux_->payload_due();
  const MutableBytes room = listener.room_for(id);
  return room.first(std::min(room.size(), size));
}

Result<void> TcpSession::poll_transmit(Bytes& out) {
  TRY(upgrader_.flush(out));
  if (!yamux_) return {};
  const Yamux::Output frames = yamux_->poll_transmit(transmit_bytes);
  std::ranges::copy(frames.sent, std::back_inserter(in_transmission_));
  return upgrader_.seal(frames.pieces, out);
}

void TcpSession::handle_transmitted(Listener& listener) {
  carrier_->on_output(id_);
  for (const auto [id, bytes] : std::exchange(in_transmission_, {})) {
    listener.on_stream_sent(id, bytes);
  }
}

LinkStats TcpSession::stats() const {
  LinkStats stats = carrier_->acknowledgements(id_);
  stats.credited_bytes = yamux_->credit_granted();
  stats.undecrypted_bytes = undecrypted_bytes_;
  return stats;
}

Yamux& TcpSession::sending() {
  carrier_->on_output(id_);
  return *yamux_;
}

}  // namespace dagferry::net
