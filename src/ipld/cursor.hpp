#pragma once

#include "ipld/seen.hpp"

namespace dagferry::ipld {

// A walk's position, just before one load. It means nothing without the same root and selector.
struct Cursor {
  // For each block from the root down, the index of the link taken, among those that are selected.
  std::vector<std::uint32_t> link_indexes;
  // Instead of a long path: all the links that are left, each wanted with its whole DAG.
  std::vector<Cid> links;
  // What the walk had covered.
  Extent covered;

  [[nodiscard]] Bytes encode() const;
  static Result<Cursor> decode(ByteView bytes);
  bool operator==(const Cursor&) const = default;
};

}  // namespace dagferry::ipld
