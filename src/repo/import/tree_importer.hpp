#pragma once

#include "repo/import/importer.hpp"
#include "repo/import/one_block_files.hpp"

namespace dagferry::repo {

struct HashedTree {
  Cid cid;
  // The root of the DAG of its modes and dates.
  Cid attributes;
  Skipped skipped;
  // Of its blocks, with a repeated subtree counted at each place.
  std::uint64_t bytes = 0;
  OneBlockFiles::Blocks one_block_files;
};

// Builds a tree and its attribute DAG side by side, from a file or a folder. Entries that vanish or
// cannot be read are left out. After an error, the cache must be cleared.
Result<HashedTree> import_tree(Importer& importer, const std::string& path,
                               TreeCache* cache = nullptr);

}  // namespace dagferry::repo
