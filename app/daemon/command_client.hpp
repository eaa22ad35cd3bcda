#pragma once

#include "commands/commands.hpp"
#include "daemon/control_socket.hpp"
#include "daemon/streams.hpp"

namespace dagferry::app {

// Has the CommandServer of the repo's owner run this process's command.
class CommandClient {
 public:
  CommandClient(ControlSocket socket, Streams& streams, Caller& caller)
      : socket_(std::move(socket)), streams_(&streams), caller_(&caller) {}

  // Returns the exit code, or nothing if the server left and the command is still to be run. Keeps
  // the caller's `was_listening` and `was_restricted` up to date.
  Result<std::optional<int>> run(const std::string& repo);

 private:
  Result<void> send_request();

  ControlSocket socket_;
  Streams* streams_;
  Caller* caller_;
};

}  // namespace dagferry::app
