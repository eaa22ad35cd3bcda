// libp2p identity keys of all four types, in their protobuf encoding.
#pragma once

#include <memory>

#include "net/peer_id.hpp"

struct evp_pkey_st;

namespace dagferry::net {

enum class KeyType : std::uint8_t { rsa, ed25519, secp256k1, ecdsa };

class PublicKey {
 public:
  static Result<PublicKey> decode(ByteView encoded);

  [[nodiscard]] Bytes encode() const;
  [[nodiscard]] PeerId peer_id() const { return PeerId::of_key(encode()); }
  [[nodiscard]] bool verify(ByteView message, ByteView signature) const;

 private:
  friend class PrivateKey;
  // Takes over `key`, which may be null if it could not be read.
  static Result<PublicKey> adopt(KeyType type, evp_pkey_st* key);
  PublicKey(KeyType type, Bytes data, std::shared_ptr<evp_pkey_st> key = nullptr)
      : type_(type), data_(std::move(data)), key_(std::move(key)) {}

  KeyType type_;
  Bytes data_;
  // Null for Ed25519, which libsodium handles.
  std::shared_ptr<evp_pkey_st> key_;
};

class PrivateKey {
 public:
  // Ed25519.
  static PrivateKey generate();
  static Result<PrivateKey> decode(ByteView encoded);

  [[nodiscard]] const Bytes& encoded() const { return encoded_; }
  [[nodiscard]] const PublicKey& public_key() const { return pair_; }
  [[nodiscard]] Bytes sign(ByteView message) const;

 private:
  PrivateKey(PublicKey pair, Bytes encoded)
      : pair_(std::move(pair)), encoded_(std::move(encoded)) {}

  // Its OpenSSL key also has the private half.
  PublicKey pair_;
  Bytes encoded_;
};

}  // namespace dagferry::net
