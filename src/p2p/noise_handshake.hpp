// The bare Noise_XX_25519_ChaChaPoly_SHA256 pattern, without libp2p's payload or framing.
#pragma once

#include <array>

#include "p2p/openssl.hpp"
#include "p2p/secure_channel.hpp"

namespace dagferry::p2p::noise {

using Key = std::array<std::uint8_t, 32>;
inline constexpr std::size_t tag_bytes = 16;

Key public_key_of(const Key& private_key);

// One direction's key and counter.
class Cipher {
 public:
  explicit Cipher(const Key& key);

  // Appends the ciphertext and its tag.
  void encrypt(ByteView associated, ByteView plaintext, Bytes& out);
  // `plaintext` is resized to fit.
  Result<void> decrypt(ByteView associated, ByteView ciphertext, Bytes& plaintext);

 private:
  void transform(bool encrypting, ByteView associated, ByteView in, std::uint8_t* out);

  openssl::Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context_;
  std::uint64_t nonce_ = 0;
};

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

}  // namespace dagferry::p2p::noise
