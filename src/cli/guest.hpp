#pragma once

#include "cli/commands.hpp"
#include "cli/control_socket.hpp"
#include "cli/streams.hpp"

namespace dagferry::cli {

// Has the repo's owner run the command. Returns its exit code, or nothing if the owner left and
// the command is still to be run. Updates `caller.was_listening`.
Result<std::optional<int>> hand_over(ControlSocket socket, const std::string& repo,
                                     Streams& streams, Caller& caller);

}  // namespace dagferry::cli
