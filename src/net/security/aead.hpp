#pragma once

#include <array>

#include "base/bytes.hpp"
#include "net/openssl.hpp"

namespace dagferry::net {

// An authenticated cipher under one key, which either seals or opens, one message at a time.
class Aead {
 public:
  enum class Use : std::uint8_t { opening, sealing };
  using Nonce = std::array<std::uint8_t, 12>;
  using Tag = std::array<std::uint8_t, 16>;

  virtual ~Aead() = default;

  virtual void begin(const Nonce& nonce, ByteView associated) = 0;
  // Writes as many bytes as it reads.
  virtual void crypt(ByteView input, std::uint8_t* out) = 0;
  // A message ends with one of these two.
  virtual Tag finish_sealing() = 0;
  virtual bool finish_opening(Tag tag) = 0;
};

// The fastest implementation of the cipher that this build has for this processor.
std::unique_ptr<Aead> make_aead(const EVP_CIPHER* cipher, ByteView key, Aead::Use use);

// AES-128-GCM from libipsec-mb, which has AVX-512 code that OpenSSL 3.0 lacks and that is four
// times as fast. Null if it is not built in, or of no use here.
std::unique_ptr<Aead> make_ipsec_mb_aes_128_gcm(ByteView key, Aead::Use use);

}  // namespace dagferry::net
