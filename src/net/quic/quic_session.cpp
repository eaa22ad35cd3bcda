#include "net/quic/quic_session.hpp"

#include "base/text.hpp"
#include "net/security/tls_channel.hpp"

namespace dagferry::net {
namespace {

// A ping or its answer can be lost, so a peer gets this many before it is given up.
constexpr int pings_for_silence = 8;

}  // namespace

std::string_view QuicSession::security() const { return tls_protocol; }

Result<void> QuicSession::handle_timeout(Instant now) {
  if (now < poll_timeout()) return {};
  if (streams_->is_probing()) {
    return fail(ErrorCode::disconnected, "the peer was silent for {}, and did not answer a ping",
                format_duration(now - heard_at()));
  }
  const Duration patience = poll_timeout() - heard_at();
  pinged_at_ = now;
  sending().probe(patience / pings_for_silence);
  return {};
}

// Counted from the ping, so that a process that was suspended does not blame the peer.
Instant QuicSession::poll_timeout() const {
  const Instant since = streams_->is_probing() ? pinged_at_ : heard_at();
  const bool is_shortened = since + short_keepalive_ <= short_keepalive_until_;
  return since + (is_shortened ? short_keepalive_ : keepalive_interval);
}

void QuicSession::shorten_keepalive(Duration patience, Instant until) {
  short_keepalive_ = std::min(patience / 2, keepalive_interval);
  short_keepalive_until_ = until;
}

quic::Streams& QuicSession::sending() {
  carrier_->on_output(tag_);
  return *streams_;
}

}  // namespace dagferry::net
