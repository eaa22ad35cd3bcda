#pragma once

#include "proto/datatransfer/config.hpp"
#include "repo/repo.hpp"

namespace dagferry::detail {

// The path and the size of what a peer pulls, as far as the repo knows them. `blocks` is what that
// peer may read.
datatransfer::Config::Pulled describe_pull(const TransferInfo& pull, repo::Repo& repo,
                                           storage::BlockSource& blocks);

}  // namespace dagferry::detail
