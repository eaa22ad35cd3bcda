#include "net/security/noise_cipher.hpp"

#include <sodium.h>

namespace dagferry::net::noise {

Aead::Nonce Cipher::begin_message(std::size_t plaintext_bytes, Aead::Use use) {
  if (!faster_ && carries_bulk()) faster_ = make_aead(EVP_chacha20_poly1305(), key_, use);
  Aead::Nonce nonce{};
  for (std::size_t at = 0; at < sizeof messages_; ++at)
    nonce.at(4 + at) = static_cast<std::uint8_t>(messages_ >> (8 * at));
  ++messages_;
  plaintext_bytes_ += plaintext_bytes;
  return nonce;
}

void Cipher::encrypt(ByteView associated, ByteView plaintext, Bytes& out) {
  out.resize(out.size() + plaintext.size() + tag_bytes);
  const MutableBytes sealed = MutableBytes(out).last(plaintext.size() + tag_bytes);
  const Aead::Nonce nonce = begin_message(plaintext.size(), Aead::Use::sealing);
  if (!faster_) {
    crypto_aead_chacha20poly1305_ietf_encrypt(
        sealed.data(), nullptr, plaintext.data(), plaintext.size(), associated.data(),
        associated.size(), nullptr, nonce.data(), key_.data());
    return;
  }
  faster_->begin(nonce, associated);
  faster_->crypt(plaintext, sealed.data());
  copy_bytes(faster_->finish_sealing(), sealed.last(tag_bytes));
}

Result<void> Cipher::decrypt(ByteView associated, ByteView ciphertext, Bytes& plaintext) {
  if (ciphertext.size() < tag_bytes)
    return fail(ErrorCode::protocol, "a Noise message is too short");
  plaintext.resize(ciphertext.size() - tag_bytes);
  const Aead::Nonce nonce = begin_message(plaintext.size(), Aead::Use::opening);
  bool is_authentic = false;
  if (faster_) {
    faster_->begin(nonce, associated);
    faster_->crypt(ciphertext.first(plaintext.size()), plaintext.data());
    Aead::Tag tag{};
    copy_bytes(ciphertext.last(tag_bytes), tag);
    is_authentic = faster_->finish_opening(tag);
  } else {
    is_authentic = crypto_aead_chacha20poly1305_ietf_decrypt(
                       plaintext.data(), nullptr, nullptr, ciphertext.data(), ciphertext.size(),
                       associated.data(), associated.size(), nonce.data(), key_.data()) == 0;
  }
  if (!is_authentic) return fail(ErrorCode::protocol, "a Noise message was altered on its way");
  return {};
}

}  // namespace dagferry::net::noise
