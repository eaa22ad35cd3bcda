#pragma once

#include <unordered_map>

#include "unixfs/attribute_dag.hpp"

namespace dagferry::unixfs {

// Builds one folder and its entries' attributes, again and again as entries change. Of a sharded
// folder it builds only the blocks above the changes, and gives what build_directory() would.
class FolderBuilder {
 public:
  struct Folder {
    Built dag;
    // As build_folder_attributes() gives it.
    Cid entries;
  };

  FolderBuilder() = default;
  FolderBuilder(FolderBuilder&&) = default;
  FolderBuilder& operator=(FolderBuilder&&) = default;

  void set(const std::string& name, Built target, EntryAttributes attributes);
  void erase(const std::string& name);
  // The profile must be the same each time.
  Result<Folder> build(const Profile& profile, const Attributes& own, const BlockConsumer& consume);

 private:
  struct Item {
    Entry entry;
    EntryAttributes attributes;
    std::uint64_t hash = 0;
    bool is_erased = false;
  };

  Result<Built> build_dag(const Profile& profile, const Attributes& own,
                          const BlockConsumer& consume);
  void touch(const Item& item);
  void sort_in();

  std::unordered_map<std::string, Item> items_;
  // Both point into the items, and are sorted by hash.
  std::vector<HashedEntry> entries_;
  std::vector<HashedAttributes> attributes_;
  // Since the last build.
  std::vector<const Item*> added_;
  std::vector<std::string> erased_;
  ShardMemo<Built> shards_;
  ShardMemo<Cid> attribute_nodes_;
};

}  // namespace dagferry::unixfs
