#pragma once

#include "base/result.hpp"
#include "dagferry/node.hpp"

namespace dagferry::detail {

// Checks the rules, and gives them in the form that the functions below need: sorted, with peer IDs
// in base58.
Result<AccessRules> normalize(AccessRules rules);
bool is_open(const AccessRules& rules);
// Lets in nobody whom either keeps out.
AccessRules intersect(const AccessRules& a, const AccessRules& b);

// Fails with `rejected`, in words for the caller. `peer` is empty for a client of the gateway.
Result<void> check_access(const AccessRules& rules, const std::string& peer,
                          const std::string& proof, const std::string& self);

// Fails with `invalid_argument` unless it can be sent. Never repeats the token.
Result<void> check_token(std::string_view token);

}  // namespace dagferry::detail
