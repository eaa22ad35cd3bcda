#include "ipld/block.hpp"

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
    copy_bytes(sha256(data), digest);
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

Result<void> check_hash_supported(const Cid& cid) {
  auto supported = check_supported(Prefix::of(cid));
  if (!supported) return fail("cannot verify block " + cid.to_string(), supported.error());
  return {};
}

Result<Block> Block::with_digest(Prefix prefix, ByteView digest, SharedBytes data) {
  if (prefix.hash == hash::identity) prefix.digest_size = digest.size();
  TRY(check_supported(prefix));
  return Block(TRY(prefix.with_digest(digest.first(prefix.digest_size))), std::move(data));
}

Result<Block> Block::hash(const Prefix& prefix, SharedBytes data) {
  const ByteView bytes = data.view();
  if (prefix.hash == hash::identity) return with_digest(prefix, bytes, std::move(data));
  TRY(check_supported(prefix));
  return with_digest(prefix, compute(prefix.hash, bytes), std::move(data));
}

std::vector<Result<Block>> Block::hash_each(std::vector<Unhashed> blocks) {
  std::vector<ByteView> messages;
  messages.reserve(blocks.size());
  for (const Unhashed& one : blocks) {
    if (one.prefix.hash == hash::sha2_256) messages.push_back(one.data.view());
  }
  const std::vector<Sha256> digests = sha256_each(messages);
  auto digest = digests.begin();
  std::vector<Result<Block>> hashed;
  hashed.reserve(blocks.size());
  for (auto& [prefix, data] : blocks) {
    hashed.push_back(prefix.hash == hash::sha2_256 ? with_digest(prefix, *digest++, std::move(data))
                                                   : hash(prefix, std::move(data)));
  }
  return hashed;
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
