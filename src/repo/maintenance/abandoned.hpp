// Clears away what transfers have left unfinished.
#pragma once

#include "dagferry/upkeep.hpp"
#include "repo/repo.hpp"

namespace dagferry::repo {

// Deletes what an unfinished push wrote into the inbox, and forgets its output. A file that someone
// has put there, changed or added to the repo since is theirs, and stays. Returns the bytes freed.
Result<std::uint64_t> discard_push_output(Repo& repo, const OutputRecord& output);

// Forgets the unfinished pushes, and the downloads and uploads that are gone from the disk, whose
// roots are not in use. Deletes what those pushes wrote. Only under Leases::with_roots().
Result<Collected> discard_abandoned(Repo& repo, const std::vector<Cid>& in_use);

}  // namespace dagferry::repo
