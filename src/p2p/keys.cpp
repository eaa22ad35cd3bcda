#include "p2p/keys.hpp"

#include <openssl/core_names.h>
#include <openssl/x509.h>

#include <array>
#include <optional>

#include "base/protobuf.hpp"
#include "base/random.hpp"
#include "p2p/openssl.hpp"

namespace dagferry::p2p {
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
  if (key.type == KeyType::ed25519) {
    return EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, key.data.data(), key.data.size());
  }
  if (key.type == KeyType::secp256k1) {
    return read_public_der(join({secp256k1_public_head, key.data}));
  }
  return read_public_der(key.data);
}

EVP_PKEY* read_private(const Envelope& key) {
  if (key.type == KeyType::ed25519) {
    // The seed, then the public key once, or twice in an older form.
    if (key.data.size() != 2 * scalar_bytes && key.data.size() != 3 * scalar_bytes) return nullptr;
    return EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, key.data.data(), scalar_bytes);
  }
  if (key.type == KeyType::secp256k1) {
    return read_private_der(EVP_PKEY_EC,
                            join({secp256k1_private_head, key.data, secp256k1_private_tail}));
  }
  return read_private_der(key.type == KeyType::rsa ? EVP_PKEY_RSA : EVP_PKEY_EC, key.data);
}

Result<std::shared_ptr<EVP_PKEY>> adopt(KeyType type, EVP_PKEY* read) {
  openssl::Key key(read);
  ERR_clear_error();
  static constexpr std::array algorithms{"RSA", "ED25519", "EC", "EC"};
  if (!key || EVP_PKEY_is_a(key.get(), algorithms.at(std::to_underlying(type))) != 1) {
    return fail(ErrorCode::corrupt, "the key is malformed");
  }
  const int bits = EVP_PKEY_get_bits(key.get());
  if (type == KeyType::rsa && (bits < rsa_bits_min || bits > rsa_bits_max)) {
    return fail(ErrorCode::unsupported, "an RSA key of {} bits is outside {} to {}", bits,
                rsa_bits_min, rsa_bits_max);
  }
  if (type == KeyType::secp256k1) {
    openssl::require(EVP_PKEY_set_utf8_string_param(
                         key.get(), OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT, "compressed") == 1);
  }
  return key;
}

Bytes public_data(KeyType type, const EVP_PKEY* key) {
  if (type == KeyType::ed25519) {
    Bytes raw(scalar_bytes);
    std::size_t size = raw.size();
    openssl::require(EVP_PKEY_get_raw_public_key(key, raw.data(), &size) == 1);
    return raw;
  }
  const Bytes der = openssl::to_der(i2d_PUBKEY, key);
  return to_bytes(
      ByteView(der).subspan(type == KeyType::secp256k1 ? secp256k1_public_head.size() : 0));
}

const EVP_MD* digest_for(KeyType type) { return type == KeyType::ed25519 ? nullptr : EVP_sha256(); }

}  // namespace

Result<PublicKey> PublicKey::decode(ByteView encoded) {
  const Envelope envelope = TRY(open_envelope(encoded));
  return PublicKey(envelope.type, TRY(adopt(envelope.type, read_public(envelope))));
}

Bytes PublicKey::encode() const { return seal_envelope(type_, public_data(type_, key_.get())); }

bool PublicKey::verify(ByteView message, ByteView signature) const {
  const DigestContext context(EVP_MD_CTX_new());
  const bool valid =
      EVP_DigestVerifyInit(context.get(), nullptr, digest_for(type_), nullptr, key_.get()) == 1 &&
      EVP_DigestVerify(context.get(), signature.data(), signature.size(), message.data(),
                       message.size()) == 1;
  ERR_clear_error();
  return valid;
}

PrivateKey PrivateKey::generate() {
  std::array<std::uint8_t, scalar_bytes> seed{};
  random_bytes(seed);
  const openssl::Key key(
      EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, seed.data(), seed.size()));
  auto generated = decode(
      seal_envelope(KeyType::ed25519, join({seed, public_data(KeyType::ed25519, key.get())})));
  openssl::require(generated.has_value());
  return *std::move(generated);
}

Result<PrivateKey> PrivateKey::decode(ByteView encoded) {
  const Envelope envelope = TRY(open_envelope(encoded));
  auto key = TRY(adopt(envelope.type, read_private(envelope)));
  if (envelope.type == KeyType::ed25519 &&
      !equal(envelope.data.last(scalar_bytes), public_data(envelope.type, key.get()))) {
    return fail(ErrorCode::corrupt, "the key's two halves do not belong together");
  }
  return PrivateKey(PublicKey(envelope.type, std::move(key)), to_bytes(encoded));
}

Bytes PrivateKey::sign(ByteView message) const {
  EVP_PKEY* key = pair_.key_.get();
  const DigestContext context(EVP_MD_CTX_new());
  Bytes signature(static_cast<std::size_t>(EVP_PKEY_get_size(key)));
  std::size_t size = signature.size();
  openssl::require(
      EVP_DigestSignInit(context.get(), nullptr, digest_for(pair_.type_), nullptr, key) == 1 &&
      EVP_DigestSign(context.get(), signature.data(), &size, message.data(), message.size()) == 1);
  signature.resize(size);
  return signature;
}

}  // namespace dagferry::p2p
