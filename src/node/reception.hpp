#pragma once

#include "node/offers.hpp"
#include "repo/repo.hpp"
#include "transfer/config.hpp"

namespace dagferry::detail {

// Gives `config` the validators for our own voucher and for the free Filecoin retrieval, unless the
// application has its own. Both `repo` and `offers` must outlive them.
void add_own_validators(transfer::Config& config, repo::Repo& repo, Offers& offers);

}  // namespace dagferry::detail
