// How the index's facts about a block are laid out as records. docs/internals/repo.md has the
// format.
#pragma once

#include "repo/index/records.hpp"
#include "repo/storage_types.hpp"

namespace dagferry::repo {

// That a block belongs to a share, or else that it lies in a file.
struct BlockFact {
  ByteView multihash;
  ShareId share = 0;
  Location at;

  // A block's shares come first, and then its locations from the newest file on.
  void add_to(Records& records, std::uint64_t hash, Bytes& scratch) const;
  // A malformed record gives a fact about no block.
  static BlockFact of(const Record& record);
};

}  // namespace dagferry::repo
