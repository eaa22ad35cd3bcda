#include "p2p/noise_handshake.hpp"

#include <openssl/hmac.h>

#include "ipld/block.hpp"

namespace dagferry::p2p::noise {
namespace {

// Exactly as long as a hash, so it is the first hash as it stands.
constexpr std::string_view suite = "Noise_XX_25519_ChaChaPoly_SHA256";

openssl::Key x25519_private(const Key& key) {
  return openssl::Key(
      EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, nullptr, key.data(), key.size()));
}

Key hmac(const Key& key, ByteView data) {
  Key mac{};
  openssl::require(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), data.data(),
                        data.size(), mac.data(), nullptr) != nullptr);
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
  Key key{};
  std::size_t size = key.size();
  openssl::require(
      EVP_PKEY_get_raw_public_key(x25519_private(private_key).get(), key.data(), &size) == 1);
  return key;
}

Cipher::Cipher(const Key& key) : context_(EVP_CIPHER_CTX_new()) {
  openssl::require(EVP_CipherInit_ex(context_.get(), EVP_chacha20_poly1305(), nullptr, key.data(),
                                     nullptr, 1) == 1);
}

void Cipher::transform(bool encrypting, ByteView associated, ByteView in, std::uint8_t* out) {
  std::array<std::uint8_t, 12> nonce{};
  for (std::size_t at = 0; at < 8; ++at) {
    nonce.at(4 + at) = static_cast<std::uint8_t>(nonce_ >> (8 * at));
  }
  ++nonce_;
  openssl::require(EVP_CipherInit_ex(context_.get(), nullptr, nullptr, nullptr, nonce.data(),
                                     encrypting ? 1 : 0) == 1);
  const auto update = [this](ByteView from, std::uint8_t* to) {
    int written = 0;
    openssl::require(from.empty() || EVP_CipherUpdate(context_.get(), to, &written, from.data(),
                                                      static_cast<int>(from.size())) == 1);
  };
  update(associated, nullptr);
  update(in, out);
}

void Cipher::encrypt(ByteView associated, ByteView plaintext, Bytes& out) {
  out.resize(out.size() + plaintext.size() + tag_bytes);
  const MutableBytes sealed = MutableBytes(out).last(plaintext.size() + tag_bytes);
  transform(true, associated, plaintext, sealed.data());
  std::uint8_t* tag = sealed.last(tag_bytes).data();
  int written = 0;
  openssl::require(EVP_CipherFinal_ex(context_.get(), tag, &written) == 1 &&
                   EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, tag_bytes, tag) == 1);
}

Result<void> Cipher::decrypt(ByteView associated, ByteView ciphertext, Bytes& plaintext) {
  if (ciphertext.size() < tag_bytes) {
    return fail(ErrorCode::protocol, "a Noise message is too short");
  }
  plaintext.resize(ciphertext.size() - tag_bytes);
  transform(false, associated, ciphertext.first(plaintext.size()), plaintext.data());
  std::array<std::uint8_t, tag_bytes> tag{};
  std::ranges::copy(ciphertext.last(tag_bytes), tag.begin());
  int written = 0;
  if (EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, tag_bytes, tag.data()) == 1 &&
      EVP_CipherFinal_ex(context_.get(), tag.data(), &written) == 1) {
    return {};
  }
  ERR_clear_error();
  return fail(ErrorCode::protocol, "a Noise message was altered on its way");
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
  if (side_ == Side::dialer) return {Cipher(from_dialer), Cipher(from_listener)};
  return {Cipher(from_listener), Cipher(from_dialer)};
}

void Handshake::mix_hash(ByteView data) {
  Bytes input = to_bytes(hash_);
  append(input, data);
  hash_ = ipld::sha256(input);
}

Result<void> Handshake::mix_shared_secret(const Key& private_key, const Key& public_key) {
  const openssl::Key ours = x25519_private(private_key);
  const openssl::Key theirs(
      EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, public_key.data(), public_key.size()));
  const openssl::KeyContext context(EVP_PKEY_CTX_new(ours.get(), nullptr));
  Key secret{};
  std::size_t size = secret.size();
  if (EVP_PKEY_derive_init(context.get()) != 1 ||
      EVP_PKEY_derive_set_peer(context.get(), theirs.get()) != 1 ||
      EVP_PKEY_derive(context.get(), secret.data(), &size) != 1) {
    return fail(ErrorCode::protocol, "the peer's Noise key is invalid ({})", openssl::take_error());
  }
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

}  // namespace dagferry::p2p::noise
