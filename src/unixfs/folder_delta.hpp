#pragma once

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "unixfs/attribute_dag.hpp"
#include "unixfs/shard.hpp"

namespace dagferry::unixfs {

// Tells a walk of a folder's new version what the old one had just the same, in content and in
// attributes. It reads only the old blocks that lead to the names that it is asked about.
class FolderDelta {
 public:
  struct OldEntry {
    Cid cid;
    EntryAttributes attributes;
  };

  // The entry that an attribute DAG describes. `store` must have that DAG and its tree's folders.
  static Result<OldEntry> find_top(storage::BlockSource& store, const Cid& attribute_root);
  // `store` must outlive the object. Fails unless the old entry is a folder.
  static Result<FolderDelta> load(storage::BlockSource& store, const OldEntry& old,
                                  const Cid& new_entries);

  // The walk has met this link. An inner shard's name is empty.
  Result<bool> is_unchanged(std::string_view name, const Cid& cid);
  // Nothing if the old version lacks the name.
  Result<std::optional<OldEntry>> find(std::string_view name);
  // At the folder's end: the old names that the walk has neither met nor passed over.
  Result<std::vector<std::string>> removed_names();

 private:
  struct Block {
    storage::Found found;
    ipld::dag_pb::Node node;
    std::optional<Shard> shard;
    std::unordered_map<std::string_view, const Cid*> entries;
    std::vector<Cid> inner_shards;
  };

  FolderDelta(storage::BlockSource& store, Cid top) : store_(&store), top_(std::move(top)) {}

  Result<const Block*> load_block(const Cid& cid);
  // Null if there is no such name. The shards on the way count as changed if the name does.
  Result<const Cid*> find_link(std::string_view name, bool has_changed);

  storage::BlockSource* store_;
  Cid top_;
  FolderAttributes old_attributes_;
  std::unordered_map<Cid, std::unique_ptr<Block>> blocks_;
  // Those whose attributes differ.
  FolderAttributes::Names changed_names_;
  // The inner shards that the blocks above link to, each with whether it is unchanged.
  std::unordered_map<Cid, bool> shards_;
  FolderAttributes::Names met_names_;
  std::unordered_set<Cid> passed_shards_;
};

}  // namespace dagferry::unixfs
