#pragma once

#include "node/access/served_set.hpp"
#include "repo/repo.hpp"
#include "transfer/config.hpp"

namespace dagferry::detail {

// Gives `config` the validators for our own voucher and for the free Filecoin retrieval, unless the
// application has its own. Both `repo` and `served` must outlive them.
void add_builtin_validators(transfer::Config& config, repo::Repo& repo, ServedSet& served);

}  // namespace dagferry::detail
