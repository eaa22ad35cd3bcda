// Reads secrets. No error here repeats one.
#pragma once

#include "commands/commands.hpp"

namespace dagferry::app {

// Empty only if no source is given. A source without a token is an error, as it would admit anyone.
Result<std::vector<std::string>> read_tokens(const TokenSource& source, const Caller& caller);
// Both put the tokens that this command should present into the request.
Result<void> add_tokens(const Context& context, GetRequest& request);
Result<void> add_tokens(const Context& context, PushRequest& request);

// Where the admin token is kept unless one is given. It is made on first use.
std::string admin_token_path(const std::string& repo);
Result<std::string> read_admin_token(const TokenSource& source, const Context& context);

}  // namespace dagferry::app
