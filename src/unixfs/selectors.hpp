// The selectors that Lassie and trustless gateways use for paths, scopes and byte ranges.
#pragma once

#include "ipld/selector_syntax.hpp"

namespace dagferry::unixfs {

// All of a file, or the given part of it; a directory's shards without its entries.
ipld::Value entity_selector(std::optional<ipld::Selector::Subset> bytes);

// Follows `path` through directories and map keys, then applies `at_target`.
Result<ipld::Query> path_query(std::span<const std::string> path, ipld::Value at_target);

}  // namespace dagferry::unixfs
