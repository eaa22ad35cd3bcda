#pragma once

#include <variant>

#include "dagferry/node.hpp"

namespace dagferry {

// A path on disk, or the target of a request. Of a request, only the target and what concerns its
// sources count.
using DiffSide = std::variant<std::filesystem::path, GetRequest>;

// The entries whose kinds or bytes differ, in the order of their paths. Modes and dates do not
// count. A folder that only one side has stands for all in it, and "." for the two tops. Only
// blocks that differ are fetched, and none of them is stored. A path is hashed as by Node::add(),
// but is not shared.
Result<std::vector<Change>> diff(Node& node, const DiffSide& before, const DiffSide& after,
                                 const ExcludeOptions& exclude = {}, const Watch& watch = {});

}  // namespace dagferry
