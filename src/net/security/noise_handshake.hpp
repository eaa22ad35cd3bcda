// The bare Noise_XX_25519_ChaChaPoly_SHA256 pattern, without libp2p's payload or framing.
#pragma once

#include "net/security/noise_cipher.hpp"
#include "net/security/secure_channel.hpp"

namespace dagferry::net::noise {

Key public_key_of(const Key& private_key);

struct Transport {
  Cipher sending;
  Cipher receiving;
};

// The dialer writes, reads and writes; the listener reads, writes and reads.
class Handshake {
 public:
  Handshake(Side side, ByteView prologue, const Key& static_key, const Key& ephemeral_key);

  Result<Bytes> write(ByteView payload);
  Result<Bytes> read(ByteView message);

  [[nodiscard]] std::size_t messages() const { return messages_; }
  [[nodiscard]] bool finished() const { return messages_ == 3; }
  [[nodiscard]] const Key& remote_static() const { return remote_static_; }
  [[nodiscard]] const Key& hash() const { return hash_; }
  [[nodiscard]] Transport split() const;

 private:
  void mix_hash(ByteView data);
  Result<void> mix_shared_secret(const Key& private_key, const Key& public_key);
  void encrypt_and_hash(ByteView plaintext, Bytes& out);
  Result<Bytes> decrypt_and_hash(ByteView ciphertext);

  Side side_;
  Key static_;
  Key ephemeral_;
  Key remote_static_{};
  Key remote_ephemeral_{};
  Key hash_{};
  Key chaining_key_{};
  std::optional<Cipher> cipher_;
  std::size_t messages_ = 0;
};

}  // namespace dagferry::net::noise
