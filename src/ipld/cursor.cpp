#include "ipld/cursor.hpp"

#include "base/varint.hpp"

namespace dagferry::ipld {

Bytes Cursor::encode() const {
  Bytes out;
  append_varint(out, covered.loads);
  append_varint(out, covered.bytes);
  append_varint(out, link_indexes.size());
  for (const std::uint32_t index : link_indexes) append_varint(out, index);
  for (const Cid& link : links) append(out, link.bytes());
  return out;
}

Result<Cursor> Cursor::decode(ByteView bytes) {
  const auto malformed = [] { return fail(ErrorCode::corrupt, "the cursor is malformed"); };
  const auto loads = read_varint(bytes);
  const auto size = read_varint(bytes);
  const auto index_count = read_varint(bytes);
  if (!loads || !size || !index_count) return malformed();
  Cursor cursor{.covered = {*loads, *size}};
  while (cursor.link_indexes.size() < *index_count) {
    const auto index = read_varint(bytes);
    if (!index || *index > UINT32_MAX) return malformed();
    cursor.link_indexes.push_back(static_cast<std::uint32_t>(*index));
  }
  while (!bytes.empty()) cursor.links.push_back(TRY(read_cid(bytes)));
  return cursor;
}

}  // namespace dagferry::ipld
