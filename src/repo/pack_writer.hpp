#pragma once

#include "repo/repo.hpp"

namespace dagferry::repo {

// A pack is a CARv1 without roots. Small ones are appended to, by one batch at a time, from its
// first block until its next commit.
struct OpenPack {
  FileRecord record;
  File file;
  // Where the next section goes.
  std::uint64_t end = 0;
  std::unique_ptr<Repo::Claim> claim;
};

// Chooses a pack that has room and no other writer, or makes one.
Result<OpenPack> open_pack_to_append(Repo& repo);

}  // namespace dagferry::repo
