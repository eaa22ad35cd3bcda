#pragma once

#include "node/core.hpp"

namespace dagferry::detail {

// `claimed_bytes` is what the entry's link says of all the blocks under it, or zero.
using OnEntry = std::function<void(const Entry&, std::uint64_t claimed_bytes)>;

// One page of Node::list(). Returns how many entries there are in all.
Result<std::size_t> list_entries(repo::Repo& repo, const Target& target, std::size_t offset,
                                 std::size_t limit, const OnEntry& on_entry);

}  // namespace dagferry::detail
