#include "ipld/cursor.hpp"

#include "base/varint.hpp"

namespace dagferry::ipld {

Bytes Cursor::encode() const {
  Bytes out;
  append_varint(out, covered.loads);
  append_varint(out, covered.bytes);
  append_varint(out, turns.size());
  for (const std::uint32_t turn : turns) append_varint(out, turn);
  for (const Cid& link : links) append(out, link.bytes());
  return out;
}

Result<Cursor> Cursor::decode(ByteView bytes) {
  const auto malformed = [] { return fail(ErrorCode::corrupt, "the cursor is malformed"); };
  const auto loads = read_varint(bytes);
  const auto size = read_varint(bytes);
  const auto turn_count = read_varint(bytes);
  if (!loads || !size || !turn_count) return malformed();
  Cursor cursor{.covered = {*loads, *size}};
  while (cursor.turns.size() < *turn_count) {
    const auto turn = read_varint(bytes);
    if (!turn || *turn > UINT32_MAX) return malformed();
    cursor.turns.push_back(static_cast<std::uint32_t>(*turn));
  }
  while (!bytes.empty()) cursor.links.push_back(TRY(read_cid(bytes)));
  return cursor;
}

}  // namespace dagferry::ipld
