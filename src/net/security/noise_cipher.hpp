#pragma once

#include "net/security/aead.hpp"

namespace dagferry::net::noise {

using Key = std::array<std::uint8_t, 32>;
inline constexpr std::size_t tag_bytes = sizeof(Aead::Tag);

// ChaCha20-Poly1305 with a key and its counter.
class Cipher {
 public:
  explicit Cipher(const Key& key) : key_(key) {}

  // Appends the ciphertext and its tag.
  void encrypt(ByteView associated, ByteView plaintext, Bytes& out);
  // `plaintext` is resized to fit.
  Result<void> decrypt(ByteView associated, ByteView ciphertext, Bytes& plaintext);

 private:
  Aead& begin_message(ByteView associated, Aead::Use use);

  Key key_;
  // Each is made at its first use. Only a key of the handshake needs both.
  std::unique_ptr<Aead> sealer_;
  std::unique_ptr<Aead> opener_;
  std::uint64_t messages_ = 0;
};

}  // namespace dagferry::net::noise
