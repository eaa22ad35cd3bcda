// Modes and modification times in a DAG of their own, which follows a tree's folders and leaves its
// CID alone. docs/reference/extensions.md specifies the blocks.
#pragma once

#include <set>

#include "storage/block_source.hpp"
#include "unixfs/builder.hpp"

namespace dagferry::unixfs {

inline constexpr ipld::Prefix attribute_prefix{.codec = ipld::codec::dag_cbor};
inline constexpr std::size_t attribute_block_bytes_max = 128 << 10;

struct EntryAttributes {
  Attributes attributes;
  // Set for a folder that has entries.
  Cid entries;
};

// The root block of an attribute DAG. It says which entry of which tree it describes.
struct AttributeRoot {
  Cid tree;
  std::vector<std::string> path;
  EntryAttributes entry;

  static Result<AttributeRoot> decode(ByteView block);
  [[nodiscard]] Result<ipld::Block> to_block() const;
};

// Checks any block but the root, and returns its links in order.
Result<std::vector<Cid>> attribute_links(ByteView block);

struct HashedAttributes {
  std::uint64_t hash;
  const std::string* name;
  const EntryAttributes* entry;
};

// Returns a folder's `entries`, which is empty if it has none. They must be sorted by hash, and
// their names must differ. A profile with small directories gets small lists. An inner block that
// `memo` has is not built again.
Result<Cid> build_folder_attributes(std::span<const HashedAttributes> entries,
                                    const Profile& profile, const BlockConsumer& consume,
                                    ShardMemo<Cid>& memo);

// Of the top entry of what is fetched.
Result<EntryAttributes> read_top_attributes(storage::BlockSource& store, const Cid& attribute_root);

// Looks up the entries of one folder, in any order. It holds only the blocks on the way to the last
// name. A large folder is split by the hash that orders a sharded directory, so a walk of that
// reads each block once.
class FolderAttributes {
 public:
  // Knows no name.
  FolderAttributes() = default;
  // `store` must outlive the object. `entries` may be empty.
  static Result<FolderAttributes> load(storage::BlockSource& store, const Cid& entries);

  // Empty for an unknown name.
  Result<EntryAttributes> find(std::string_view name);

  using Names = std::set<std::string, std::less<>>;
  // The names that only one of two folders has, or that differ in anything under them. It reads no
  // block that both have.
  static Result<Names> differing(storage::BlockSource& store, const Cid& a, const Cid& b);

 private:
  struct Node {
    Cid cid;
    SharedBytes block;
    // Of a list: the block from each entry on, in the order of their names.
    std::vector<ByteView> entries;
    std::vector<std::string_view> names;
    // Of a shard: one for each slot, which may be empty.
    std::vector<Cid> slots;
    // Of either kind, in order.
    std::vector<Cid> links;

    static Result<Node> decode(SharedBytes block);
  };
  friend Result<std::vector<Cid>> attribute_links(ByteView block);

  Result<void> descend_to(const Cid& cid);

  storage::BlockSource* store_ = nullptr;
  std::vector<Node> path_;
};

}  // namespace dagferry::unixfs
