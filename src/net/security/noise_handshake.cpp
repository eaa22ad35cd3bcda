#include "net/security/noise_handshake.hpp"

#include <sodium.h>

#include "base/random.hpp"
#include "ipld/block.hpp"

namespace dagferry::net::noise {
namespace {

// Exactly as long as a hash, so it is the first hash as it stands.
constexpr std::string_view suite = "Noise_XX_25519_ChaChaPoly_SHA256";

Key hmac(const Key& key, ByteView data) {
  Key mac{};
  crypto_auth_hmacsha256(mac.data(), data.data(), data.size(), key.data());
  return mac;
}

std::pair<Key, Key> derive_two_keys(const Key& chaining_key, ByteView material) {
  const Key secret = hmac(chaining_key, material);
  const Key first = hmac(secret, Bytes{1});
  Bytes input = to_bytes(first);
  input.push_back(2);
  return {first, hmac(secret, input)};
}

Result<Key> to_key(ByteView bytes) {
  Key key{};
  if (bytes.size() != key.size()) return fail(ErrorCode::protocol, "a Noise message is too short");
  std::ranges::copy(bytes, key.begin());
  return key;
}

}  // namespace

Key public_key_of(const Key& private_key) {
  start_sodium();
  Key key{};
  crypto_scalarmult_base(key.data(), private_key.data());
  return key;
}

Handshake::Handshake(Side side, ByteView prologue, const Key& static_key, const Key& ephemeral_key)
    : side_(side), static_(static_key), ephemeral_(ephemeral_key) {
  std::ranges::copy(as_bytes(suite), hash_.begin());
  chaining_key_ = hash_;
  mix_hash(prologue);
}

// -> e
// <- e, ee, s, es
// -> s, se
Result<Bytes> Handshake::write(ByteView payload) {
  Bytes out;
  if (messages_ < 2) {
    append(out, public_key_of(ephemeral_));
    mix_hash(out);
  }
  if (messages_ == 1) TRY(mix_shared_secret(ephemeral_, remote_ephemeral_));
  if (messages_ > 0) {
    encrypt_and_hash(public_key_of(static_), out);
    TRY(mix_shared_secret(static_, remote_ephemeral_));
  }
  encrypt_and_hash(payload, out);
  ++messages_;
  return out;
}

Result<Bytes> Handshake::read(ByteView message) {
  if (messages_ < 2) {
    remote_ephemeral_ = TRY(to_key(take(message, sizeof(Key))));
    mix_hash(remote_ephemeral_);
  }
  if (messages_ == 1) TRY(mix_shared_secret(ephemeral_, remote_ephemeral_));
  if (messages_ > 0) {
    remote_static_ = TRY(to_key(TRY(decrypt_and_hash(take(message, sizeof(Key) + tag_bytes)))));
    TRY(mix_shared_secret(ephemeral_, remote_static_));
  }
  ++messages_;
  return decrypt_and_hash(message);
}

Transport Handshake::split() const {
  const auto [from_dialer, from_listener] = derive_two_keys(chaining_key_, {});
  const bool is_dialer = side_ == Side::dialer;
  return {Cipher(is_dialer ? from_dialer : from_listener),
          Cipher(is_dialer ? from_listener : from_dialer)};
}

void Handshake::mix_hash(ByteView data) {
  Bytes input = to_bytes(hash_);
  append(input, data);
  hash_ = ipld::sha256(input);
}

Result<void> Handshake::mix_shared_secret(const Key& private_key, const Key& public_key) {
  Key secret{};
  if (crypto_scalarmult(secret.data(), private_key.data(), public_key.data()) != 0)
    return fail(ErrorCode::protocol, "the peer's Noise key is invalid");
  const auto [chaining_key, cipher_key] = derive_two_keys(chaining_key_, secret);
  chaining_key_ = chaining_key;
  cipher_.emplace(cipher_key);
  return {};
}

void Handshake::encrypt_and_hash(ByteView plaintext, Bytes& out) {
  const std::size_t start = out.size();
  if (cipher_) {
    cipher_->encrypt(hash_, plaintext, out);
  } else {
    append(out, plaintext);
  }
  mix_hash(ByteView(out).subspan(start));
}

Result<Bytes> Handshake::decrypt_and_hash(ByteView ciphertext) {
  Bytes plaintext = to_bytes(ciphertext);
  if (cipher_) TRY(cipher_->decrypt(hash_, ciphertext, plaintext));
  mix_hash(ciphertext);
  return plaintext;
}

}  // namespace dagferry::net::noise
