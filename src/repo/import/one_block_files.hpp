#pragma once

#include "repo/import/scan.hpp"
#include "storage/block_source.hpp"

namespace dagferry::repo {

// For the walk that ends an import. Most files are one block, and this knows that those are still
// there without a look-up in the index. Any other block comes from the source behind it.
class OneBlockFiles final : public storage::BlockSource {
 public:
  struct Blocks {
    // Repo::relocations() from before the files were looked up.
    std::uint64_t relocations = 0;
    ipld::SeenTable sizes;
  };

  // Looks again at each entry that has an `only_block`, on all processors, and gives the blocks of
  // those that have not changed.
  static ipld::SeenTable find_unchanged(Repo& repo, const std::string& path, ScannedEntry& top);

  // The references must outlive it.
  OneBlockFiles(const Repo& repo, const Blocks& blocks, storage::BlockSource& others)
      : repo_(&repo), blocks_(&blocks), others_(&others) {}

 private:
  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t read_up_to) override;

  const Repo* repo_;
  const Blocks* blocks_;
  storage::BlockSource* others_;
};

}  // namespace dagferry::repo
