#include "net/peer_id.hpp"

#include "base/text.hpp"
#include "ipld/block.hpp"
#include "ipld/multibase.hpp"

namespace dagferry::net {
namespace {

constexpr std::size_t inlined_key_bytes_max = 42;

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

Result<PeerId> PeerId::parse(std::string_view text) {
  const auto cid = decode_as_cid(text);
  if (!cid || cid->codec() != ipld::codec::libp2p_key) {
    return fail(ErrorCode::invalid_argument, "{} is not a peer ID", quote(text));
  }
  return PeerId(cid->multihash());
}

std::string PeerId::to_string() const {
  return multibase::encode_bare(multibase::base58, as_bytes(multihash_));
}

}  // namespace dagferry::net
