#include "ipld/cid.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/varint.hpp"
#include "ipld/multibase.hpp"

namespace dagferry {
namespace {

constexpr std::size_t v0_bytes = 34;

struct Layout {
  std::size_t multihash_at = 0;
  std::size_t digest_at = 2;
  std::size_t size = v0_bytes;
};

Result<Layout> measure(ByteView bytes) {
  Layout layout;
  const bool is_v0 = bytes.size() >= 2 && bytes[0] == ipld::hash::sha2_256 && bytes[1] == 32;
  if (!is_v0) {
    ByteView rest = bytes;
    const auto version = read_varint(rest);
    if (version && *version != 1) return fail(ErrorCode::corrupt, "the CID's version is unknown");
    const auto codec = read_varint(rest);
    layout.multihash_at = bytes.size() - rest.size();
    const auto hash = read_varint(rest);
    const auto digest_size = read_varint(rest);
    if (!version || !codec || !hash || !digest_size) {
      return fail(ErrorCode::corrupt, "the CID's prefix is malformed");
    }
    layout.digest_at = bytes.size() - rest.size();
    layout.size = layout.digest_at + *digest_size;
  }
  if (layout.size > bytes.size()) return fail(ErrorCode::corrupt, "the CID is cut short");
  if (layout.size > limits::cid_bytes) {
    return fail(ErrorCode::corrupt, "the CID is longer than {} bytes", limits::cid_bytes);
  }
  return layout;
}

Result<Cid> decode_text(std::string_view text) {
  const bool is_v0 = text.starts_with("Qm");
  if (is_v0 && text.size() != 46) {
    return fail(ErrorCode::corrupt, "one that starts with Qm has 46 characters, not {}",
                text.size());
  }
  const Bytes bytes =
      TRY(is_v0 ? multibase::decode_bare(multibase::base58, text) : multibase::decode(text));
  Cid cid = TRY(Cid::from_bytes(bytes));
  if (cid.version() == 0 && !is_v0) {
    return fail(ErrorCode::corrupt, "version 0 takes no multibase prefix");
  }
  return cid;
}

}  // namespace

Result<Cid> Cid::parse(std::string_view text) {
  auto cid = decode_text(text);
  if (cid) return cid;
  return fail(ErrorCode::invalid_argument, "{} is not a CID: {}", quote(text.substr(0, 256)),
              cid.error().message);
}

Result<Cid> Cid::from_bytes(ByteView bytes) {
  const Layout layout = TRY(measure(bytes));
  if (layout.size != bytes.size()) return fail(ErrorCode::corrupt, "bytes follow the CID's end");
  Cid cid;
  cid.size_ = static_cast<std::uint16_t>(layout.size);
  cid.multihash_at_ = static_cast<std::uint8_t>(layout.multihash_at);
  cid.digest_at_ = static_cast<std::uint8_t>(layout.digest_at);
  if (bytes.size() <= cid.small_.size()) {
    copy_bytes(bytes, cid.small_);
  } else {
    cid.large_ = std::make_shared<const Bytes>(to_bytes(bytes));
  }
  return cid;
}

std::string Cid::to_string() const {
  return version() == 0 ? multibase::encode_bare(multibase::base58, bytes())
                        : multibase::encode(multibase::base32, bytes());
}

std::uint64_t Cid::codec() const {
  if (version() == 0) return ipld::codec::dag_pb;
  ByteView rest = bytes().subspan(1);
  return read_varint(rest).value_or(0);
}

std::uint64_t Cid::hash_code() const {
  ByteView rest = multihash();
  return read_varint(rest).value_or(0);
}

bool operator==(const Cid& a, const Cid& b) { return equal(a.bytes(), b.bytes()); }

namespace ipld {

Prefix Prefix::of(const Cid& cid) {
  return {static_cast<std::uint64_t>(cid.version()), cid.codec(), cid.hash_code(),
          cid.digest().size()};
}

Result<Prefix> Prefix::decode(ByteView bytes) {
  Prefix prefix;
  for (std::uint64_t* field : {&prefix.version, &prefix.codec, &prefix.hash, &prefix.digest_size}) {
    const auto value = read_varint(bytes);
    if (!value) return fail(ErrorCode::corrupt, "a block's CID prefix is malformed");
    *field = *value;
  }
  return prefix;
}

Bytes Prefix::encode() const {
  Bytes out;
  out.reserve(48);
  for (const std::uint64_t field : {version, codec, hash, digest_size}) append_varint(out, field);
  return out;
}

Result<Cid> Prefix::with_digest(ByteView digest) const {
  // Version 18 with codec 32 would be read back as version 0, with the rest for its digest.
  if (version > 1) return fail(ErrorCode::corrupt, "the CID's version is unknown");
  const bool fits_v0 = codec == codec::dag_pb && hash == hash::sha2_256 && digest_size == 32;
  if (version == 0 && !fits_v0) {
    return fail(ErrorCode::corrupt, "a CID of version 0 must be DAG-PB with sha2-256");
  }
  Bytes bytes = encode();
  append(bytes, digest);
  return Cid::from_bytes(ByteView(bytes).subspan(version == 0 ? 2 : 0));
}

Result<Cid> read_cid(ByteView& input) {
  const Layout layout = TRY(measure(input));
  return Cid::from_bytes(take(input, layout.size));
}

}  // namespace ipld
}  // namespace dagferry

std::size_t std::hash<dagferry::Cid>::operator()(const dagferry::Cid& cid) const noexcept {
  return std::hash<std::string_view>()(dagferry::as_text(cid.bytes()));
}
