// A file seen as one string of bytes: matching a range of it loads the chunks under that range.
#pragma once

#include "ipld/expansion.hpp"
#include "unixfs/node.hpp"

namespace dagferry::unixfs {

Result<ipld::Expansion> open_file(const ipld::dag_pb::Node& node, const Data& data,
                                  const ipld::Selector& selector, bool preload);

}  // namespace dagferry::unixfs
