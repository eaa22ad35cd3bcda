// A sharded directory seen as one map from names to links.
#pragma once

#include "ipld/expansion.hpp"
#include "unixfs/node.hpp"

namespace dagferry::unixfs {

Result<ipld::Expansion> open_shard(const ipld::dag_pb::Node& node, const Data& data,
                                   const ipld::SelectorPtr& selector, bool preload);

}  // namespace dagferry::unixfs
