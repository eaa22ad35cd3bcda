// The one deadline of a transfer, which its record keeps so that it outlasts a reboot.
#pragma once

#include "transfer/record.hpp"

namespace dagferry::transfer {

// Starts the wait that fits the record's state anew.
void renew_deadline(Record& record, Time now);
// For a record of an earlier run. True if it was overdue, and has one more try.
bool resume_deadline(Record& record, Time now);
// `is_connected` is false if we have no connection to any of its remotes.
Error deadline_error(const Record& record, WaitingOn waiting_on, bool is_connected);

}  // namespace dagferry::transfer
