#include "net/keys.hpp"

#include <openssl/core_names.h>
#include <openssl/x509.h>
#include <sodium.h>

#include <array>
#include <optional>

#include "base/protobuf.hpp"
#include "base/random.hpp"
#include "net/openssl.hpp"

namespace dagferry::net {
namespace {

enum KeyField : std::uint8_t { field_type = 1, field_data };

constexpr std::size_t scalar_bytes = 32;
constexpr int rsa_bits_min = 2048;
constexpr int rsa_bits_max = 8192;

// libp2p sends secp256k1 keys bare. Wrapped in DER, they go through OpenSSL's usual readers.
constexpr std::array<std::uint8_t, 23> secp256k1_public_head{
    0x30, 0x36, 0x30, 0x10, 0x06, 0x07, 0x2A, 0x86, 0x48, 0xCE, 0x3D, 0x02,
    0x01, 0x06, 0x05, 0x2B, 0x81, 0x04, 0x00, 0x0A, 0x03, 0x22, 0x00};
constexpr std::array<std::uint8_t, 7> secp256k1_private_head{0x30, 0x2E, 0x02, 0x01,
                                                             0x01, 0x04, 0x20};
constexpr std::array<std::uint8_t, 9> secp256k1_private_tail{0xA0, 0x07, 0x06, 0x05, 0x2B,
                                                             0x81, 0x04, 0x00, 0x0A};

using DigestContext = openssl::Owned<EVP_MD_CTX, EVP_MD_CTX_free>;

struct Envelope {
  KeyType type;
  ByteView data;
};

Result<Envelope> open_envelope(ByteView encoded) {
  std::optional<std::uint64_t> type;
  ByteView data;
  TRY(protobuf::for_each_field(encoded, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == field_type) {
      type = protobuf::get_varint(field);
    } else if (field.tag() == field_data) {
      data = protobuf::get_bytes(field);
    } else {
      field.skip();
    }
    return {};
  }));
  if (!type || *type > std::to_underlying(KeyType::ecdsa)) {
    return fail(ErrorCode::corrupt, "the key's type is unknown");
  }
  return Envelope{static_cast<KeyType>(*type), data};
}

Bytes seal_envelope(KeyType type, ByteView data) {
  protobuf::Writer out;
  out.add_varint(field_type, std::to_underlying(type));
  out.add_bytes(field_data, data);
  return out.finish();
}

Bytes join(std::initializer_list<ByteView> parts) {
  Bytes out;
  for (const ByteView part : parts) append(out, part);
  return out;
}

EVP_PKEY* read_public_der(ByteView der) {
  const unsigned char* in = der.data();
  return d2i_PUBKEY(nullptr, &in, std::ssize(der));
}

EVP_PKEY* read_private_der(int algorithm, ByteView der) {
  const unsigned char* in = der.data();
  return d2i_PrivateKey(algorithm, nullptr, &in, std::ssize(der));
}

EVP_PKEY* read_public(const Envelope& key) {
  if (key.type == KeyType::secp256k1) {
    return read_public_der(join({secp256k1_public_head, key.data}));
  }
  return read_public_der(key.data);
}

EVP_PKEY* read_private(const Envelope& key) {
  if (key.type == KeyType::secp256k1) {
    return read_private_der(EVP_PKEY_EC,
                            join({secp256k1_private_head, key.data, secp256k1_private_tail}));
  }
  return read_private_der(key.type == KeyType::rsa ? EVP_PKEY_RSA : EVP_PKEY_EC, key.data);
}

std::unexpected<Error> malformed_key() { return fail(ErrorCode::corrupt, "the key is malformed"); }

// OpenSSL reads the point at infinity as a key, but cannot write it or sign with it.
bool has_valid_point(EVP_PKEY* key) {
  const openssl::KeyContext context(EVP_PKEY_CTX_new_from_pkey(nullptr, key, nullptr));
  return context && EVP_PKEY_public_check_quick(context.get()) == 1;
}

// The seed, then the public key.
Bytes expand_seed(ByteView seed) {
  start_sodium();
  Bytes pair(crypto_sign_SECRETKEYBYTES);
  std::array<std::uint8_t, crypto_sign_PUBLICKEYBYTES> unused{};
  crypto_sign_seed_keypair(unused.data(), pair.data(), seed.data());
  return pair;
}

}  // namespace

Result<PublicKey> PublicKey::adopt(KeyType type, EVP_PKEY* key) {
  openssl::Key owned(key);
  const bool is_usable =
      key != nullptr && EVP_PKEY_is_a(key, type == KeyType::rsa ? "RSA" : "EC") == 1 &&
      (type == KeyType::rsa || has_valid_point(key)) && i2d_PUBKEY(key, nullptr) > 0;
  ERR_clear_error();
  if (!is_usable) return malformed_key();
  const int bits = EVP_PKEY_get_bits(key);
  if (type == KeyType::rsa && (bits < rsa_bits_min || bits > rsa_bits_max)) {
    return fail(ErrorCode::unsupported, "an RSA key of {} bits is outside {} to {}", bits,
                rsa_bits_min, rsa_bits_max);
  }
  if (type == KeyType::secp256k1) {
    openssl::require(EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
                                                    "compressed") == 1);
  }
  const Bytes der = openssl::to_der<EVP_PKEY>(i2d_PUBKEY, key);
  const std::size_t head = type == KeyType::secp256k1 ? secp256k1_public_head.size() : 0;
  return PublicKey(type, to_bytes(ByteView(der).subspan(head)), std::move(owned));
}

Result<PublicKey> PublicKey::decode(ByteView encoded) {
  const Envelope envelope = TRY(open_envelope(encoded));
  if (envelope.type != KeyType::ed25519) return adopt(envelope.type, read_public(envelope));
  if (envelope.data.size() != scalar_bytes) return malformed_key();
  return PublicKey(envelope.type, to_bytes(envelope.data));
}

Bytes PublicKey::encode() const { return seal_envelope(type_, data_); }

bool PublicKey::verify(ByteView message, ByteView signature) const {
  if (type_ == KeyType::ed25519) {
    start_sodium();
    return signature.size() == crypto_sign_BYTES &&
           crypto_sign_verify_detached(signature.data(), message.data(), message.size(),
                                       data_.data()) == 0;
  }
  const DigestContext context(EVP_MD_CTX_new());
  const bool valid =
      EVP_DigestVerifyInit(context.get(), nullptr, EVP_sha256(), nullptr, key_.get()) == 1 &&
      EVP_DigestVerify(context.get(), signature.data(), signature.size(), message.data(),
                       message.size()) == 1;
  ERR_clear_error();
  return valid;
}

PrivateKey PrivateKey::generate() {
  std::array<std::uint8_t, scalar_bytes> seed{};
  random_bytes(seed);
  const Bytes pair = expand_seed(seed);
  return {PublicKey(KeyType::ed25519, to_bytes(ByteView(pair).last(scalar_bytes))),
          seal_envelope(KeyType::ed25519, pair)};
}

Result<PrivateKey> PrivateKey::decode(ByteView encoded) {
  const auto [type, data] = TRY(open_envelope(encoded));
  if (type != KeyType::ed25519)
    return PrivateKey(TRY(PublicKey::adopt(type, read_private({type, data}))), to_bytes(encoded));
  // The seed, then the public key once, or twice in an older form.
  if (data.size() != 2 * scalar_bytes && data.size() != 3 * scalar_bytes) return malformed_key();
  const ByteView public_half = data.last(scalar_bytes);
  if (!equal(expand_seed(data), join({data.first(scalar_bytes), public_half})))
    return fail(ErrorCode::corrupt, "the key's two halves do not belong together");
  return PrivateKey(PublicKey(type, to_bytes(public_half)), to_bytes(encoded));
}

Bytes PrivateKey::sign(ByteView message) const {
  if (pair_.type_ == KeyType::ed25519) {
    const Bytes pair = join({open_envelope(encoded_)->data.first(scalar_bytes), pair_.data_});
    Bytes signature(crypto_sign_BYTES);
    crypto_sign_detached(signature.data(), nullptr, message.data(), message.size(), pair.data());
    return signature;
  }
  EVP_PKEY* key = pair_.key_.get();
  const DigestContext context(EVP_MD_CTX_new());
  Bytes signature(static_cast<std::size_t>(EVP_PKEY_get_size(key)));
  std::size_t size = signature.size();
  openssl::require(
      EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key) == 1 &&
      EVP_DigestSign(context.get(), signature.data(), &size, message.data(), message.size()) == 1);
  signature.resize(size);
  return signature;
}

}  // namespace dagferry::net
