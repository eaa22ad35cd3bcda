// Gives a whole output another name in its folder, with all that the repo knows of it.
#pragma once

#include "repo/repo.hpp"

namespace dagferry::repo {

// Fails with `exists`, and changes nothing, if `to` is taken. The output is recorded under both
// paths before it is renamed, so after a crash it is known under the one that it has.
Result<void> move_output(Repo& repo, const OutputRecord& output, const std::string& to);
// What follows the rename, for when a crash came in between. It may be repeated.
Result<void> finish_moving_output(Repo& repo, const OutputRecord& output, const std::string& to);

}  // namespace dagferry::repo
