#pragma once

#include "commands/commands.hpp"

namespace dagferry::app {

// Tells what is served, to whom, and how to fetch it. `admin` may be null.
Result<void> announce(const Context& context, const Serving& serving, const AccessRules& rules,
                      const AdminServer* admin, const std::optional<GatewayServer>& gateway);

// All but the first.
void announce_other_addresses(Console& console, const std::vector<std::string>& addresses);

// "anyone who can reach this machine and has the CID"
std::string who_may_fetch(const AccessRules& rules);

}  // namespace dagferry::app
