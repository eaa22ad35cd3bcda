#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dagferry/finding.hpp"
#include "dagferry/progress.hpp"

namespace dagferry {

class Node;

struct Collected {
  std::uint64_t blocks = 0;
  // Given back to the disk.
  std::uint64_t bytes = 0;
  // Those that had ended unfinished, and were thrown away.
  std::uint64_t pushes = 0;
  // Files of blocks that were left as they are: they were being written all the while, or the disk
  // had no room to move a block out of them.
  std::uint64_t skipped_packs = 0;
};

struct Verified {
  // What was hashed.
  std::uint64_t blocks = 0;
  std::uint64_t bytes = 0;
  // The first 1,000, and how many there are.
  std::vector<Finding> faults;
  std::uint64_t fault_count = 0;
};

struct DiskUsage {
  // Of the repo's folder. Blocks that lie in the user's files do not count.
  std::uint64_t repo_bytes = 0;
  // Of the disk that it is on.
  std::uint64_t free_bytes = 0;
};

// Looks after a node's repo. The node must outlive this object. Safe to use from any thread, and
// beside running transfers. Nothing here changes or deletes a user's file.
class Upkeep {
 public:
  explicit Upkeep(const Node& node) : node_(&node) {}

  // Forgets a root, which is then served no more. Fails with `not_found` if the repo has no such
  // root, and with `busy` while a transfer is receiving it.
  [[nodiscard]] Result<void> remove(const Cid& root) const;

  // Deletes the blocks that no root, download or live transfer needs, and all that unfinished
  // pushes left behind. It takes turns with verify(). Fails with `corrupt`, and deletes no block,
  // while damage hides what is needed.
  [[nodiscard]] Result<Collected> collect(const Watch& watch = {}) const;

  // Hashes every block, or those under one root. What is damaged is no longer served or counted
  // as held, so that the next fetch gets it again.
  [[nodiscard]] Result<Verified> verify(const std::optional<Cid>& root = std::nullopt,
                                        const Watch& watch = {}) const;

  // Does what Diagnostics::examine() asks for after damage. It accepts that the records which
  // damage took are gone, so that collect() works again, and gives a repo whose key is lost a new
  // identity.
  [[nodiscard]] Result<void> repair(const Watch& watch = {}) const;

  [[nodiscard]] Result<DiskUsage> usage() const;
  // As in StorageOptions, also where it was only remembered.
  [[nodiscard]] const std::string& store() const;

 private:
  const Node* node_;
};

}  // namespace dagferry
