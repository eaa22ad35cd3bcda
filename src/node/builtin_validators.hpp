#pragma once

#include "node/access/served_set.hpp"
#include "proto/datatransfer/config.hpp"
#include "repo/repo.hpp"

namespace dagferry::detail {

// Gives `config` the validators for our own voucher and for the free Filecoin retrieval, unless the
// application has its own. Both `repo` and `served` must outlive them.
void add_builtin_validators(datatransfer::Config& config, repo::Repo& repo, ServedSet& served);

}  // namespace dagferry::detail
