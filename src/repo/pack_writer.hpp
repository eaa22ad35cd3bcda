#pragma once

#include "ipld/block.hpp"
#include "repo/commit.hpp"

namespace dagferry::repo {

// Appends blocks to a pack, which is a CARv1 without roots. A pack has one writer at a time, from
// that writer's first block until its next commit. One in a store has no writer after that.
class PackWriter {
 public:
  // The references must outlive the writer.
  PackWriter(Repo& repo, Commit& commit)
      : repo_(&repo), commit_(&commit), space_(repo.file_system(), repo.free_space_floor()) {}

  SpaceGuard& space() { return space_; }
  Result<void> append(const ipld::Block& block);
  // Follows a commit of all that was appended, and leaves the pack to other writers.
  void release();

 private:
  // Chooses a pack that has room and no other writer, or makes one.
  Result<void> open();
  Result<void> open_in_store();

  Repo* repo_;
  Commit* commit_;
  SpaceGuard space_;
  std::unique_ptr<Repo::Claim> claim_;
  TrackedFile* pack_ = nullptr;
  // Where the next section goes.
  std::uint64_t end_ = 0;
};

}  // namespace dagferry::repo
