#pragma once

#include "net/security/aead.hpp"

namespace dagferry::net::noise {

using Key = std::array<std::uint8_t, 32>;
inline constexpr std::size_t tag_bytes = sizeof(Aead::Tag);

// ChaCha20-Poly1305 with one direction's key and counter. It either encrypts or decrypts.
class Cipher {
 public:
  explicit Cipher(const Key& key) : key_(key) {}

  // Appends the ciphertext and its tag.
  void encrypt(ByteView associated, ByteView plaintext, Bytes& out);
  // `plaintext` is resized to fit.
  Result<void> decrypt(ByteView associated, ByteView ciphertext, Bytes& plaintext);
  // It has had 256 KiB of plaintext or more. Both ends see that after the same message.
  [[nodiscard]] bool carries_bulk() const { return plaintext_bytes_ >= 256 << 10; }

 private:
  Aead::Nonce begin_message(std::size_t plaintext_bytes, Aead::Use use);

  Key key_;
  std::uint64_t messages_ = 0;
  std::uint64_t plaintext_bytes_ = 0;
  // libsodium needs no time to start. OpenSSL is faster, and takes over for bulk.
  std::unique_ptr<Aead> faster_;
};

}  // namespace dagferry::net::noise
