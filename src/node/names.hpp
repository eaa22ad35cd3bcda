#pragma once

#include "node/core.hpp"

namespace dagferry::detail {

// Equal for two fetches of one name and path to one destination. Empty without an IPNS name.
std::string name_key_of(const GetRequest& request);
// The target of the unfinished fetch that the request continues, or else what its IPNS name stands
// for now. The request's sources must be normalized.
Result<Target> target_of_fetch(Core& core, const GetRequest& request, const Watch& watch);

}  // namespace dagferry::detail
