// Commands to live transfers. Each returns once its change is durable.
#pragma once

#include "node/core.hpp"

namespace dagferry::detail {

using LiveCommand = std::function<void(transfer::Transfer&, const transfer::Reply&, Instant now)>;

// Runs it on the loop. Fails with `not_found` unless this node runs the transfer.
Result<void> run_on_live(Core& core, const TransferId& id, const LiveCommand& command);
// "pause", "resume", "restart" or "cancel", on whichever node of the fleet runs the transfer.
Result<void> steer(Core& core, const TransferId& id, std::string_view action);

}  // namespace dagferry::detail
