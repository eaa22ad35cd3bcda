#include "net/peer_id.hpp"

#include "base/text.hpp"
#include "ipld/block.hpp"
#include "ipld/multibase.hpp"

namespace dagferry::net {
namespace {

constexpr std::size_t inlined_key_bytes_max = 42;
constexpr std::size_t sha256_digest_bytes = 32;

Result<Cid> decode_as_cid(std::string_view text) {
  if (!text.starts_with('1') && !text.starts_with("Qm")) {
    return Cid::from_bytes(TRY(multibase::decode(text)));
  }
  Bytes bytes{1, ipld::codec::libp2p_key};
  append(bytes, TRY(multibase::decode_bare(multibase::base58, text)));
  return Cid::from_bytes(bytes);
}

}  // namespace

PeerId PeerId::of_key(ByteView encoded_public_key) {
  const bool inlined = encoded_public_key.size() <= inlined_key_bytes_max;
  const auto digest = ipld::sha256(encoded_public_key);
  const ByteView content = inlined ? encoded_public_key : ByteView(digest);
  Bytes multihash{static_cast<std::uint8_t>(inlined ? ipld::hash::identity : ipld::hash::sha2_256),
                  static_cast<std::uint8_t>(content.size())};
  append(multihash, content);
  return PeerId(multihash);
}

// Only these two kinds can be read back from their base58 form.
Result<PeerId> PeerId::from_multihash(ByteView multihash) {
  const std::size_t size = multihash.size() - 2;
  if (multihash.size() >= 2 && multihash[1] == size &&
      ((multihash[0] == ipld::hash::identity && size <= inlined_key_bytes_max) ||
       (multihash[0] == ipld::hash::sha2_256 && size == sha256_digest_bytes))) {
    return PeerId(multihash);
  }
  return fail(ErrorCode::invalid_argument, "the multihash is not a peer ID");
}

Result<PeerId> PeerId::parse(std::string_view text) {
  const auto cid = decode_as_cid(text);
  if (!cid || cid->codec() != ipld::codec::libp2p_key || !from_multihash(cid->multihash())) {
    return fail(ErrorCode::invalid_argument, "{} is not a peer ID", quote(text));
  }
  return PeerId(cid->multihash());
}

std::string PeerId::to_string() const {
  return multibase::encode_bare(multibase::base58, as_bytes(multihash_));
}

}  // namespace dagferry::net
