// Asks the peers among a request's sources about their names. All of these block.
#pragma once

#include "node/core.hpp"

namespace dagferry::detail {

// Fails with `invalid_argument` if an address is malformed.
Result<bool> has_peer_sources(Core& core, const GetRequest& request);

// All versions that they let us read. A peer's failure is only a notice if others list some.
Result<std::vector<NameVersion>> ask_for_versions(Core& core, const GetRequest& request,
                                                  const Watch& watch);

// The newest version that any of them has, or that the repo has if the request has no other source.
Result<NameVersion> ask_for_newest(Core& core, const GetRequest& request, std::string_view name,
                                   const std::stop_token& stop);

// The same, but it waits some seconds for a higher sequence number than `after`. It gives nothing
// at `deadline`.
Result<std::optional<NameVersion>> await_newer(Core& core, const GetRequest& request,
                                               std::string_view name, std::uint64_t after,
                                               Instant deadline, const std::stop_token& stop);

}  // namespace dagferry::detail
