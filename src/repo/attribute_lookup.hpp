#pragma once

#include "repo/repo.hpp"
#include "unixfs/attribute_dag.hpp"

namespace dagferry::repo {

// The modes and dates that the repo knows for the entry at `path` under `root`, which may itself be
// a file or a folder inside a larger tree. If `only` is set, just those shares count.
//
// Trees with equal bytes can differ in them. The latest import comes first, then the latest fetch,
// and last what a peer has pushed.
Result<std::optional<unixfs::AttributeRoot>> find_attributes(Repo& repo, const Cid& root,
                                                             const std::vector<std::string>& path,
                                                             const Shares* only);

}  // namespace dagferry::repo
