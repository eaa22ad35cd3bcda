// How a transfer's errors are put, for our user and for the peer.
#pragma once

#include "dagferry/progress.hpp"

namespace dagferry::transfer {

// What a peer may hear of an error. Ours name our own files, which are not its business.
Error outline_of(const Error& error);
// The same for entries that we could not make: the first few, so that they fit in a message.
Skipped outline_of(const Skipped& skipped);
// Names the first file that is affected, and the cause if that is known.
Error partial_error(const Missing& missing, const Skipped& skipped);

}  // namespace dagferry::transfer
