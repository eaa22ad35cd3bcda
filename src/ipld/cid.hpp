// What the library needs to know about CIDs beyond the public class.
#pragma once

#include "base/bytes.hpp"
#include "base/result.hpp"
#include "dagferry/cid.hpp"

namespace dagferry::ipld {

namespace codec {
inline constexpr std::uint64_t cbor = 0x51;
inline constexpr std::uint64_t raw = 0x55;
inline constexpr std::uint64_t dag_pb = 0x70;
inline constexpr std::uint64_t dag_cbor = 0x71;
inline constexpr std::uint64_t libp2p_key = 0x72;
inline constexpr std::uint64_t dag_json = 0x0129;
inline constexpr std::uint64_t json = 0x0200;
}  // namespace codec

namespace hash {
inline constexpr std::uint64_t identity = 0x00;
inline constexpr std::uint64_t sha2_256 = 0x12;
inline constexpr std::uint64_t sha2_512 = 0x13;
inline constexpr std::uint64_t blake2b_256 = 0xb220;
}  // namespace hash

// A CID without its digest: how to hash a block in order to name it.
struct Prefix {
  std::uint64_t version = 1;
  std::uint64_t codec = codec::raw;
  std::uint64_t hash = hash::sha2_256;
  std::uint64_t digest_size = 32;

  static Prefix of(const Cid& cid);
  static Result<Prefix> decode(ByteView bytes);
  [[nodiscard]] Bytes encode() const;
  [[nodiscard]] Result<Cid> with_digest(ByteView digest) const;
};

// Consumes the CID at the front of `input`.
Result<Cid> read_cid(ByteView& input);

inline bool is_identity(const Cid& cid) { return cid.hash_code() == hash::identity; }

}  // namespace dagferry::ipld
