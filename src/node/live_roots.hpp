#pragma once

#include "repo/maintenance/maintenance.hpp"

namespace dagferry::detail {

// Reads them from the repo's journal. `repo` must outlive the result.
repo::FindLiveRoots live_roots_in(repo::Repo& repo);

}  // namespace dagferry::detail
