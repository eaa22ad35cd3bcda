// Turns what a user asks for into the opening of a transfer. Nothing is written yet.
#pragma once

#include "node/core.hpp"
#include "node/fetch_plan.hpp"

namespace dagferry::detail {

// Fails with `invalid_argument`, and cuts times that could overflow.
Result<MonitorOptions> checked(MonitorOptions monitor);

// `stop` ends a wait on a stream.
Result<transfer::TransferSpec> plan_get(const GetRequest& request, const FetchTerms& terms,
                                        Core& core, const Watch& watch, std::stop_token stop);
// Blocks while it walks the DAG.
Result<transfer::TransferSpec> plan_push(const PushRequest& request, Core& core,
                                         const Watch& watch);

}  // namespace dagferry::detail
