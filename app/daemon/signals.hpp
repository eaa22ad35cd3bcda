#pragma once

#include "commands/commands.hpp"

namespace dagferry::app {

// Gives SIGINT and SIGTERM to `caller.stop`, and for a daemon SIGHUP to `caller.reload`. A second
// signal ends the process at once, and so does a stop that takes too long. Call it before any other
// thread starts, since threads inherit the signal mask.
void listen_for_signals(Caller& caller, const Arguments& arguments);

}  // namespace dagferry::app
