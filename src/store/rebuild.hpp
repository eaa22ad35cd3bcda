#pragma once

#include "dagferry/progress.hpp"
#include "store/repo.hpp"

namespace dagferry::store {

// Fills an empty index from the packs, and from the files that the catalog names. A file that
// cannot be read is passed over, with a notice. docs/repo.md says what cannot be restored.
Result<void> rebuild_index(Repo& repo, const Watch& watch);

}  // namespace dagferry::store
