#pragma once

#include <unordered_set>

#include "repo/import/one_block_files.hpp"
#include "repo/write_batch.hpp"

namespace dagferry::repo {

// Makes the blocks of a new version members of a name's share. A block joins after all that lies
// under it, so a later walk need not look under a member, and costs only what has changed.
class MemberLister {
 public:
  struct Options {
    ShareId share = 0;
    // All that lies under a member can be read.
    bool trusts_members = false;
    // The share has none.
    bool is_new = false;
    // A block that lies only in a user's file counts as missing.
    bool needs_copies = false;
  };

  // The references must outlive it. The batch must have committed the version's blocks.
  MemberLister(WriteBatch& batch, Leases::Lease& lease, Options options, std::stop_token stop)
      : batch_(&batch), lease_(&lease), options_(options), stop_(std::move(stop)) {}

  // Holds back each missing block, and all that lie above it. `former` may be the root of the last
  // version, whose entries then need no look-up.
  Result<void> add_dag(const Cid& root, const Cid& former = {},
                       const OneBlockFiles::Blocks& one_block_files = {});
  // For a version that is saved although it has gaps.
  Result<void> add_held_back();

  Missing& missing() { return missing_; }
  // A block with links is missing, so what lies under it has not joined.
  [[nodiscard]] bool lacks_inner_block() const { return lacks_inner_block_; }

 private:
  struct Open {
    Cid cid;
    bool is_member = false;
    bool is_whole = true;
    // For each link, what the last version had under its name. It may be empty.
    std::vector<Cid> former_links;
  };

  Result<void> leave(std::size_t depth);

  WriteBatch* batch_;
  Leases::Lease* lease_;
  Options options_;
  std::stop_token stop_;
  // The blocks from the root to the walk's place.
  std::vector<Open> open_;
  std::unordered_set<Cid> held_back_;
  Missing missing_;
  bool lacks_inner_block_ = false;
};

}  // namespace dagferry::repo
