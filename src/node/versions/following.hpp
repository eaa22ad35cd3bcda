#pragma once

#include "dagferry/names.hpp"
#include "node/core.hpp"

namespace dagferry::detail {

// Names::follow().
Result<void> follow_name(Core& core, const GetRequest& request, const FollowOptions& options,
                         const Watch& watch);

}  // namespace dagferry::detail
