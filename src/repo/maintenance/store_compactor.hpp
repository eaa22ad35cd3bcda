#pragma once

#include "dagferry/upkeep.hpp"
#include "repo/maintenance/pack_compactor.hpp"

namespace dagferry::repo {

// Takes the dead blocks out of a store. An object cannot be cut short, so the live blocks of a pack
// that has any dead one move into a new pack.
class StoreCompactor {
 public:
  // As for a PackCompactor.
  StoreCompactor(Repo& repo, BlocksByFile& by_file, BlocksByFile::Choose is_live,
                 PackCompactor::Mark mark, const Watch& watch)
      : repo_(&repo),
        by_file_(&by_file),
        is_live_(std::move(is_live)),
        mark_(std::move(mark)),
        watch_(&watch) {}

  // It also deletes the packs that have no record and no writer.
  Result<Collected> compact(const std::vector<FileRecord>& packs) &&;

 private:
  Result<void> compact(const FileRecord& pack);
  // False if the pack lacks a block that is wanted.
  Result<bool> copy_if(const FileRecord& pack, const BlocksByFile::Choose& is_wanted);
  Result<void> delete_unrecorded(const std::set<std::string>& recorded);

  Repo* repo_;
  BlocksByFile* by_file_;
  BlocksByFile::Choose is_live_;
  PackCompactor::Mark mark_;
  const Watch* watch_;
  Collected result_;
  std::uint64_t copied_bytes_ = 0;
};

}  // namespace dagferry::repo
