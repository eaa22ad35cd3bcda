#pragma once

#include "dagferry/ticket.hpp"
#include "node/core.hpp"

namespace dagferry::detail {

// For the grant's root or name, with its secret if it has one, and the node's addresses.
Result<Ticket> make_ticket(Core& core, const repo::GrantRecord& grant);
// The newest of the root's shares that has a path names the copy. That of a name is called so.
Result<void> name_copy(repo::Repo& repo, Ticket& ticket);

}  // namespace dagferry::detail
