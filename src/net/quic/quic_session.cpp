#include "net/quic/quic_session.hpp"

#include "net/security/tls_channel.hpp"

namespace dagferry::net {
namespace {

// A ping or its answer can be lost, so a peer gets this many before it is given up.
constexpr int pings_for_silence = 8;

}  // namespace

std::string_view QuicSession::security() const { return tls_protocol; }

Result<void> QuicSession::handle_timeout(Instant now) {
  const Duration patience = poll_timeout() - heard_at();
  if (!TRY(streams_->keepalive().handle_timeout(now))) return {};
  // The streams end these pings when the peer is heard.
  sending().connection().set_ping_interval(patience / pings_for_silence);
  return {};
}

quic::Streams& QuicSession::sending() {
  carrier_->on_output(tag_);
  return *streams_;
}

}  // namespace dagferry::net
