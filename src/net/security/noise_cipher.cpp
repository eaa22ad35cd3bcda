#include "net/security/noise_cipher.hpp"

namespace dagferry::net::noise {

Aead& Cipher::begin_message(ByteView associated, Aead::Use use) {
  std::unique_ptr<Aead>& aead = use == Aead::Use::sealing ? sealer_ : opener_;
  if (!aead) aead = make_aead(EVP_chacha20_poly1305(), key_, use);
  // Four zeros, and then the counter in little-endian order.
  Aead::Nonce nonce{};
  copy_bytes(big_endian_word(std::byteswap(messages_++)),
             MutableBytes(nonce).last(sizeof messages_));
  aead->begin(nonce, associated);
  return *aead;
}

void Cipher::encrypt(ByteView associated, ByteView plaintext, Bytes& out) {
  out.resize(out.size() + plaintext.size() + tag_bytes);
  const MutableBytes sealed = MutableBytes(out).last(plaintext.size() + tag_bytes);
  Aead& aead = begin_message(associated, Aead::Use::sealing);
  aead.crypt(plaintext, sealed.data());
  copy_bytes(aead.finish_sealing(), sealed.last(tag_bytes));
}

Result<void> Cipher::decrypt(ByteView associated, ByteView ciphertext, Bytes& plaintext) {
  if (ciphertext.size() < tag_bytes)
    return fail(ErrorCode::protocol, "a Noise message is too short");
  plaintext.resize(ciphertext.size() - tag_bytes);
  Aead& aead = begin_message(associated, Aead::Use::opening);
  aead.crypt(ciphertext.first(plaintext.size()), plaintext.data());
  Aead::Tag tag{};
  copy_bytes(ciphertext.last(tag_bytes), tag);
  if (aead.finish_opening(tag)) return {};
  return fail(ErrorCode::protocol, "a Noise message was altered on its way");
}

}  // namespace dagferry::net::noise
