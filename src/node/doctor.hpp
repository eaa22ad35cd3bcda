#pragma once

#include "dagferry/finding.hpp"
#include "node/core.hpp"

namespace dagferry::detail {

// Looks for all that could be wrong with a node, and says what to do about it. Faults come first.
Result<std::vector<Finding>> run_doctor(const Node& node, Core& core, const Watch& watch);

}  // namespace dagferry::detail
