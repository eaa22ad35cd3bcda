#pragma once

#include "commands/commands.hpp"

namespace dagferry::app {

// What to fetch and from whom, for `get`, `ls` and `diff`. With no source, it asks for a search.
Result<GetRequest> make_fetch_request(const Context& context);

}  // namespace dagferry::app
