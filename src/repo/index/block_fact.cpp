#include "repo/index/block_fact.hpp"

#include "base/varint.hpp"

namespace dagferry::repo {
namespace {

enum FactKind : std::uint8_t { fact_share, fact_location };
constexpr std::size_t id_bytes = 6;
constexpr std::uint64_t id_max = (1ULL << (8 * id_bytes)) - 1;

}  // namespace

void BlockFact::add_to(Records& records, std::uint64_t hash, Bytes& scratch) const {
  scratch.clear();
  scratch.push_back(share != 0 ? fact_share : fact_location);
  const auto id = static_cast<std::uint64_t>(share != 0 ? share : at.file);
  append(scratch, ByteView(big_endian_word(id_max - id)).last(id_bytes));
  append(scratch, multihash);
  const std::size_t key_size = scratch.size();
  if (share == 0) {
    append_varint(scratch, at.offset);
    append_varint(scratch, at.size);
  }
  records.add({hash, ByteView(scratch).first(key_size), ByteView(scratch).subspan(key_size)});
}

BlockFact BlockFact::of(const Record& record) {
  if (record.key.size() <= 1 + id_bytes) return {};
  const auto id =
      static_cast<std::int64_t>(id_max - read_big_endian(record.key.subspan(1, id_bytes)));
  const ByteView multihash = record.key.subspan(1 + id_bytes);
  if (record.key.front() == fact_share) return {multihash, id};
  ByteView value = record.value;
  const auto offset = read_varint(value);
  const auto size = read_varint(value);
  return offset && size ? BlockFact{multihash, 0, {id, *offset, *size}} : BlockFact();
}

}  // namespace dagferry::repo
