#pragma once

#include "node/access/grant_keeper.hpp"
#include "repo/repo.hpp"
#include "transfer/config.hpp"

namespace dagferry::detail {

// What the requester needs for a push that we have accepted: into `store` if that is set, else into
// the inbox if there is one, else into the repo. It touches no file yet.
Result<fetch::Driver::Setup> plan_incoming_push(const transfer::Record& record,
                                                const std::shared_ptr<BlockStore>& store,
                                                repo::Repo& repo, ServedSet& served,
                                                GrantKeeper& grants);

}  // namespace dagferry::detail
