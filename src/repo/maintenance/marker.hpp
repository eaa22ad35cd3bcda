// The mark phase of garbage collection.
#pragma once

#include <functional>
#include <stop_token>

#include "repo/repo.hpp"

namespace dagferry::repo {

// Hears of a block with links that cannot be read, and whether the index has a place for it.
using OnGap = std::function<Result<void>(const Cid& root, const Cid& block, bool has_place)>;

// Adds Leases::key_of() of every link under the roots to `marks`, as far as the repo can follow.
Result<void> mark_dags(Repo& repo, const std::vector<Cid>& roots, ipld::SeenSet& marks,
                       const std::stop_token& stop, const OnGap& on_gap = {});

}  // namespace dagferry::repo
