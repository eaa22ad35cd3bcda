#pragma once

#include <optional>

#include "net/session.hpp"

namespace dagferry::net {

inline constexpr std::string_view yamux_protocol = "/yamux/1.0.0";

// What a handshake proved.
struct Secured {
  PeerId peer;
  // If not, multistream-select chooses the muxer next.
  bool yamux_agreed = false;
};

// TLS or Noise, from the first byte of the handshake on.
class SecureChannel {
 public:
  virtual ~SecureChannel() = default;

  // Consumes input until it has some plaintext, which is valid until the next call. Call it until
  // it returns none. Plaintext that fits may be put at the start of `room`.
  virtual Result<ByteView> open(ByteView& input, MutableBytes room) = 0;
  // Appends what the channel itself has to send.
  virtual void flush(Bytes& out) = 0;
  // Appends the records for `plaintext`. Only after the handshake, and after flush().
  virtual Result<void> seal(ByteView plaintext, Bytes& out) = 0;

  // The plaintext that fills one record.
  [[nodiscard]] virtual std::size_t record_bytes() const = 0;
  // Null until the handshake has ended.
  [[nodiscard]] virtual const Secured* secured() const = 0;
};

}  // namespace dagferry::net
