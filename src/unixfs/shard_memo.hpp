#pragma once

#include <cstdint>
#include <map>

namespace dagferry::unixfs {

// What was built for the inner nodes of a trie over names' hashes. A node is known by the first
// `used_bits` of any hash under it, which are a multiple of four above zero.
template <typename Node>
class ShardMemo {
 public:
  [[nodiscard]] const Node* find(std::uint64_t hash, unsigned used_bits) const {
    const auto found = nodes_.find(key_of(hash, used_bits));
    return found == nodes_.end() ? nullptr : &found->second;
  }
  void add(std::uint64_t hash, unsigned used_bits, Node node) {
    nodes_.insert_or_assign(key_of(hash, used_bits), std::move(node));
  }
  // Forgets the nodes above a name.
  void forget(std::uint64_t hash) {
    for (unsigned bits = 4; bits <= 64 && !nodes_.empty(); bits += 4)
      nodes_.erase(key_of(hash, bits));
  }

 private:
  using Key = std::pair<unsigned, std::uint64_t>;
  static Key key_of(std::uint64_t hash, unsigned bits) { return {bits, hash >> (64 - bits)}; }

  std::map<Key, Node> nodes_;
};

}  // namespace dagferry::unixfs
