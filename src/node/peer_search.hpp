#pragma once

#include "node/core.hpp"

namespace dagferry::detail {

// Takes a whole peer ID, or a start or an end that only one connected or journalled peer has.
Result<net::PeerId> find_peer(Core& core, std::string_view text);

}  // namespace dagferry::detail
