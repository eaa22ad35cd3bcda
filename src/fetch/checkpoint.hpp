#pragma once

#include "ipld/cursor.hpp"

namespace dagferry::fetch {

// What a fetch saves in order to go on from where it was.
struct Checkpoint {
  ipld::Cursor cursor;
  std::uint64_t blocks = 0;
  std::optional<std::uint64_t> total_bytes;
  // What lies before the cursor has gaps, or has not been checked.
  bool needs_check = false;
  // Much of what lies after the cursor is here already.
  bool has_overlap = false;

  [[nodiscard]] Bytes encode() const;
  static std::optional<Checkpoint> decode(ByteView bytes);
};

}  // namespace dagferry::fetch
