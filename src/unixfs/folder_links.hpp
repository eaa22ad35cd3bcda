#pragma once

#include "unixfs/node.hpp"

namespace dagferry::unixfs {

// For each link of a folder's block, the entry's name, or an empty one for an inner shard. They
// point into the block. Fails with `unsupported` if it is not a folder's.
Result<std::vector<std::string_view>> link_names(const ipld::dag_pb::Node& node);

}  // namespace dagferry::unixfs
