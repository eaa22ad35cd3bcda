#include "ipld/block.hpp"

// Its successor, EVP, takes milliseconds to set up, and more for each call than a small block does.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <sodium.h>

#include "base/limits.hpp"
#include "base/random.hpp"

namespace dagferry::ipld {
namespace {

using Digest = std::array<std::uint8_t, 64>;

Digest compute(std::uint64_t hash_code, ByteView data) {
  Digest digest{};
  if (hash_code == hash::sha2_256) {
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, data.data(), data.size());
    SHA256_Final(digest.data(), &state);
  } else if (hash_code == hash::sha2_512) {
    SHA512(data.data(), data.size(), digest.data());
  } else {
    start_sodium();
    ensure(crypto_generichash(digest.data(), 32, data.data(), data.size(), nullptr, 0) == 0,
           "libsodium offers BLAKE2b");
  }
  return digest;
}

Result<void> check_supported(const Prefix& prefix) {
  if (prefix.hash == hash::identity) {
    if (prefix.digest_size <= limits::identity_digest_bytes) return {};
    return fail(ErrorCode::unsupported, "an identity CID may hold {} bytes, not {}",
                limits::identity_digest_bytes, prefix.digest_size);
  }
  if (prefix.hash != hash::sha2_256 && prefix.hash != hash::sha2_512 &&
      prefix.hash != hash::blake2b_256) {
    return fail(ErrorCode::unsupported,
                "unsupported hash function {:#x} (dagferry has sha2-256, sha2-512, blake2b-256 "
                "and identity)",
                prefix.hash);
  }
  const std::size_t full_size = prefix.hash == hash::sha2_512 ? 64 : 32;
  if (prefix.digest_size < limits::digest_bytes_min || prefix.digest_size > full_size) {
    return fail(ErrorCode::unsupported, "unsupported hash length of {} bytes", prefix.digest_size);
  }
  return {};
}

}  // namespace

std::array<std::uint8_t, 32> sha256(ByteView data) {
  std::array<std::uint8_t, 32> out{};
  std::copy_n(compute(hash::sha2_256, data).begin(), out.size(), out.begin());
  return out;
}

Result<void> check_hash_supported(const Cid& cid) {
  auto supported = check_supported(Prefix::of(cid));
  if (!supported) return fail("cannot verify block " + cid.to_string(), supported.error());
  return {};
}

Result<Block> Block::hash(const Prefix& prefix, SharedBytes data) {
  Prefix actual = prefix;
  if (prefix.hash == hash::identity) actual.digest_size = data.size();
  TRY(check_supported(actual));
  Cid cid = TRY(prefix.hash == hash::identity
                    ? actual.with_digest(data.view())
                    : actual.with_digest(
                          ByteView(compute(prefix.hash, data.view())).first(prefix.digest_size)));
  return Block(std::move(cid), std::move(data));
}

Result<Block> Block::verify(const Cid& cid, SharedBytes data) {
  TRY(check_hash_supported(cid));
  auto block = hash(Prefix::of(cid), std::move(data));
  if (block && block->cid() == cid) return block;
  return fail(ErrorCode::corrupt, "block {} does not match its hash", cid.to_string());
}

Result<Block> Block::inlined(const Cid& cid) {
  return verify(cid, SharedBytes(to_bytes(cid.digest())));
}

}  // namespace dagferry::ipld
