// Reads secrets. No error here repeats one.
#pragma once

#include "commands/commands.hpp"

namespace dagferry::app {

// Empty only if no source is given: one that has no token is an error, lest it open the door.
Result<std::vector<std::string>> read_tokens(const TokenSource& source, const Caller& caller);
// Give the request what the user has given this command to present.
Result<void> add_tokens(const Context& context, GetRequest& request);
Result<void> add_tokens(const Context& context, PushRequest& request);

// Where the admin token is kept unless one is given. It is made on first use.
std::string admin_token_path(const std::string& repo);
Result<std::string> read_admin_token(const TokenSource& source, const Context& context);

}  // namespace dagferry::app
