#pragma once

#include "dagferry/transfer.hpp"
#include "repo/repo.hpp"
#include "support/dag.hpp"
#include "support/file_tree.hpp"

namespace dagferry::test {

// A folder as a source has it: its DAG, in chunks so small that short files have several levels,
// and the DAG of its modes and dates. Every entry must have both.
class Version {
 public:
  explicit Version(const FileTree& tree);

  // Runs the real walk and the real output, on this thread and with no network. `on_block` is asked
  // before each block, and may end the fetch with an error. If it returns true, the fetch commits.
  Outcome fetch(repo::Repo& repo, const Destination& destination,
                const std::function<Result<bool>()>& on_block = {});

 private:
  Dag blocks_;
  Cid root_;
  // The root is last.
  std::vector<ipld::Block> attributes_;
};

}  // namespace dagferry::test
