// One node of a sharded directory: a hash array mapped trie over the entries' names.
#pragma once

#include "unixfs/node.hpp"

namespace dagferry::unixfs {

inline constexpr std::uint64_t murmur3_code = 0x22;

std::uint64_t hash_name(std::string_view name);

// The `width` bits of `hash` that follow its `used` most significant ones, if it has that many.
std::optional<std::size_t> hash_slot(std::uint64_t hash, unsigned used, unsigned width);

// Refers to the node and its block, which must outlive it.
class Shard {
 public:
  static Result<Shard> open(const ipld::dag_pb::Node& node, const Data& data);

  // Hash bits that this level consumes.
  [[nodiscard]] unsigned width() const { return width_; }
  // Each link's name starts with its slot, in this many hex digits.
  [[nodiscard]] std::size_t prefix_size() const { return (width_ + 3) / 4; }
  // The entry's name, or an empty one if the link leads to another shard.
  [[nodiscard]] std::string_view entry_name(std::size_t link) const;
  [[nodiscard]] std::optional<std::size_t> link_in_slot(std::size_t slot) const;

 private:
  const ipld::dag_pb::Node* node_ = nullptr;
  ByteView occupied_;
  unsigned width_ = 0;
};

}  // namespace dagferry::unixfs
