// What `get`, `export` and `push` say as a transfer goes, and at its end.
#pragma once

#include "commands/commands.hpp"

namespace dagferry::app {

// The last line of --json. The root is empty if the command failed before it knew that.
void print_done(Console& console, const Cid& root, const Outcome& outcome,
                std::string_view event = "done");

// "5.0 MiB in 6 blocks"
std::string format_amount(const Progress& progress);
// "5.0 MiB over the network, 2 restarts, 3 s"
std::string format_effort(const Outcome& outcome, std::string_view if_no_traffic,
                          std::chrono::nanoseconds took);
// For an outcome with an error.
int report_unfinished(const Context& context, const Outcome& outcome);

// Fails unless a `serve` is there to take a detached transfer.
Result<void> require_daemon(const Context& context);
// Prints the transfer's ID, or fails with the reason why it could not begin.
Result<void> leave_with_daemon(const Context& context, const Transfer& transfer);

}  // namespace dagferry::app
