#pragma once

#include "net/multistream.hpp"
#include "net/security/noise_channel.hpp"
#include "net/security/tls_channel.hpp"

namespace dagferry::net {

// What all of a host's TCP sessions share.
struct Credentials {
  explicit Credentials(PrivateKey identity) : key(std::move(identity)), tls(key) {}

  PrivateKey key;
  TlsContext tls;
  // In the order in which we dial them. TLS has AES-GCM, which hardware makes three times as
  // fast as Noise's ChaCha20.
  std::vector<std::string> security{std::string(tls_protocol), std::string(noise_protocol)};
};

// Turns a raw byte stream into an authenticated one that carries yamux: it chooses the security
// protocol, shakes hands, checks the peer's ID and agrees on the muxer.
class Upgrader {
 public:
  // A dialer gives the peer that it expects. `credentials` must outlive it.
  Upgrader(const Credentials& credentials, std::optional<PeerId> expected,
           std::time_t calendar_time);

  // As SecureChannel::open().
  Result<ByteView> open(ByteView& input, MutableBytes room = {});
  // Appends what the upgrade itself has to send.
  Result<void> flush(Bytes& out);
  // Appends the records for these pieces, laid end to end. Only once established, after flush().
  Result<void> seal(std::span<const SharedBytes> pieces, Bytes& out);

  [[nodiscard]] Side side() const { return expected_ ? Side::dialer : Side::listener; }
  [[nodiscard]] bool established() const { return established_; }
  // Once established.
  [[nodiscard]] const PeerId& peer() const { return channel_->secured()->peer; }
  [[nodiscard]] std::string_view security() const { return security_.agreed(); }

 private:
  [[nodiscard]] Multistream negotiate(std::vector<std::string> protocols) const;
  Result<void> finish_upgrade(ByteView& plaintext);

  const Credentials* credentials_;
  std::optional<PeerId> expected_;
  std::time_t calendar_time_;
  Multistream security_;
  std::unique_ptr<SecureChannel> channel_;
  std::optional<Multistream> muxer_;
  bool established_ = false;
};

}  // namespace dagferry::net
