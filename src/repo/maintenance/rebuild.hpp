#pragma once

#include "dagferry/progress.hpp"
#include "repo/repo.hpp"

namespace dagferry::repo {

// Fills an empty index from the packs, in the store if the repo has opened one, and from the files
// that the catalog names. A file that cannot be read is passed over, with a notice.
// docs/internals/repo.md says what cannot be restored.
Result<void> rebuild_index(Repo& repo, const Watch& watch);

// A share's members are found by walking it, so a rebuild misses those under a lost block. This
// adds them, as far as the lost blocks have come back.
Result<void> restore_members(Repo& repo, const std::stop_token& stop);

}  // namespace dagferry::repo
