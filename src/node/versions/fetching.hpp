// Fetches that are more than one transfer of one root: of a name, from a `send`, or to be shared.
#pragma once

#include "node/transfer_specs.hpp"

namespace dagferry::detail {

// One transfer, on the caller's thread. A peer's name in the target must have its root beside it.
// `output` takes the place of the request's destination.
Outcome run_fetch(Core& core, const GetRequest& request, const FetchTerms& terms,
                  const Watch& watch, std::unique_ptr<storage::Destination> output = nullptr);
// For a transfer that could not start.
Outcome outcome_of(const Error& error);

// Makes the request one for this version, and records that its destination has reached that. Fails
// with `source_changed` if the destination has had a higher sequence number.
Result<FetchTerms> pin_version(Core& core, GetRequest& request, const NameVersion& version,
                               const Watch& watch);

// One attempt, at the version or else at the request's root. `base` is as in OutputSpec.
Outcome fetch_version(Core& core, const GetRequest& request,
                      const std::optional<NameVersion>& version, const Cid& base,
                      const Watch& watch);

// Node::get(). If the source's files change under it, it goes on with a newer version.
Outcome fetch_whole_version(Core& core, const GetRequest& request, const Watch& watch);

}  // namespace dagferry::detail
