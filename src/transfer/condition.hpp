// What users are shown of the thing that a transfer waits on.
#pragma once

#include "dagferry/channel.hpp"

namespace dagferry::transfer {

std::string_view explain(WaitingOn waiting_on, bool receives);
// Nothing if the data is moving. `is_retry` is set after a failure.
std::optional<Phase> phase_of(WaitingOn waiting_on, bool is_retry);
Condition condition_of(WaitingOn waiting_on, Phase phase);

}  // namespace dagferry::transfer
