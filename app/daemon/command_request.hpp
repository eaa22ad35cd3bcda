#pragma once

#include <sys/types.h>

#include "commands/commands.hpp"

namespace dagferry::app {

// The first message of a CommandClient: what the server needs to run its command.
struct CommandRequest {
  std::string version;
  Invocation invocation;
  mode_t umask = 0;
  // The paths for which descriptors follow the three standard streams.
  std::vector<std::string> stand_ins;
  // False if a run would use up an input.
  bool can_run_again = true;
  // As in Caller.
  Listening was_listening;
  std::optional<AccessRules> was_restricted;
};

// A field of the wrong type makes the decoders throw.
Json encode_request(const CommandRequest& request);
CommandRequest decode_request(const Json& message);

// The server's updates to the last two fields. Each is a message, and a part of a request too.
Json encode_listening(const Listening& listening);
Listening decode_listening(const Json& message);
// Rules that are too long for one of the server's messages become rules that allow nobody.
Json encode_restriction(const std::optional<AccessRules>& rules);
std::optional<AccessRules> decode_restriction(const Json& message);

}  // namespace dagferry::app
