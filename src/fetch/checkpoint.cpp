#include "fetch/checkpoint.hpp"

#include "base/varint.hpp"

namespace dagferry::fetch {
namespace {

enum Flag : std::uint8_t {
  flag_has_total = 1,
  flag_needs_check = 2,
  flag_has_overlap = 4,
  flag_end = 8
};

}  // namespace

Bytes Checkpoint::encode() const {
  Bytes out;
  append_varint(out, (total_bytes ? unsigned{flag_has_total} : 0) |
                         (needs_check ? unsigned{flag_needs_check} : 0) |
                         (has_overlap ? unsigned{flag_has_overlap} : 0));
  append_varint(out, blocks);
  append_varint(out, total_bytes.value_or(0));
  append(out, cursor.encode());
  return out;
}

std::optional<Checkpoint> Checkpoint::decode(ByteView bytes) {
  const auto flags = read_varint(bytes);
  const auto blocks = read_varint(bytes);
  const auto total = read_varint(bytes);
  auto cursor = ipld::Cursor::decode(bytes);
  if (!flags || *flags >= flag_end || !blocks || !total || !cursor) return std::nullopt;
  return Checkpoint{*std::move(cursor), *blocks,
                    (*flags & flag_has_total) != 0 ? total : std::nullopt,
                    (*flags & flag_needs_check) != 0, (*flags & flag_has_overlap) != 0};
}

}  // namespace dagferry::fetch
