#pragma once

#include "dagferry/access.hpp"
#include "node/core.hpp"

namespace dagferry::detail {

// Listens, and serves nothing but what the grant of a `send` covers.
Result<Serving> serve_grant(Core& core, const repo::GrantRecord& grant, repo::Import imported,
                            const SendOptions& options, const Watch& watch);
// Makes the share private if one of its roots is, and says so if it was meant to be served.
Result<void> note_import(Core& core, repo::ShareRecord& share, bool is_for_serving,
                         const Watch& watch);
// Tells of what an import has left out.
void notify_of_gaps(const repo::Import& imported, const AddRequest& source, const Watch& watch);

}  // namespace dagferry::detail
