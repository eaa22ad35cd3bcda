#pragma once

#include "dagferry/address.hpp"
#include "dagferry/transfer.hpp"

namespace dagferry::detail {

// Gives every gateway as a URL in `sources`: those written as HTTP multiaddrs, and the one whose
// link the target came from. The rest of the library knows only that form.
Result<GetRequest> normalize_sources(GetRequest request);

}  // namespace dagferry::detail
