#pragma once

#include "base/result.hpp"
#include "dagferry/node.hpp"

namespace dagferry::detail {

// Checks the rules, and gives them in the form that the functions below need: sorted, with peer IDs
// in base58.
Result<AccessRules> normalize(AccessRules rules);
// Rules that admit only those whom both admit.
AccessRules intersect(const AccessRules& a, const AccessRules& b);

// Fails with `rejected`, in words for the caller. `peer` is empty for a client of the gateway.
Result<void> check_access(const AccessRules& rules, const std::string& peer,
                          const std::string& proof, const std::string& self);

}  // namespace dagferry::detail
