#pragma once

#include "commands/commands.hpp"
#include "daemon/control_socket.hpp"
#include "daemon/streams.hpp"

namespace dagferry::app {

// Has the repo's owner run the command. Returns its exit code, or nothing if the owner left and
// the command is still to be run. Updates `caller.was_listening`.
Result<std::optional<int>> hand_over(ControlSocket socket, const std::string& repo,
                                     Streams& streams, Caller& caller);

}  // namespace dagferry::app
