#pragma once

#include "dagferry/node.hpp"
#include "storage/block_source.hpp"

namespace dagferry::detail {

// The kind and size of what lies under a block. Only a DAG-PB block needs its data.
Entry describe_entry(std::string name, const Cid& cid, const storage::Found& block);

}  // namespace dagferry::detail
