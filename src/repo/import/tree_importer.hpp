#pragma once

#include "repo/import/importer.hpp"

namespace dagferry::repo {

struct HashedTree {
  Cid cid;
  // The root of the DAG of its modes and dates.
  Cid attributes;
  Skipped skipped;
};

// Builds a tree and its attribute DAG side by side, from a file or a folder. Entries that vanish or
// cannot be read are left out.
Result<HashedTree> import_tree(Importer& importer, const std::string& path);

}  // namespace dagferry::repo
