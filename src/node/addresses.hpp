#pragma once

#include "dagferry/address.hpp"
#include "dagferry/transfer.hpp"

namespace dagferry::detail {

// Gives every gateway as a URL in `sources`: those written as HTTP multiaddrs, and the one whose
// link the target came from. The rest of the library knows only that form.
Result<GetRequest> normalize_sources(GetRequest request);
// Replaces each /dnsaddr name that has no peer ID by that name with the ID of each peer that it
// lists. It blocks for the look-up.
Result<std::vector<std::string>> expand_fleet_names(const std::vector<std::string>& sources);

}  // namespace dagferry::detail
