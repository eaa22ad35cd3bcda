#pragma once

#include "dagferry/progress.hpp"
#include "repo/maintenance/blocks_by_file.hpp"
#include "repo/write_batch.hpp"

namespace dagferry::repo {

// Takes the dead blocks out of packs, with however little free space. It works from a pack's end
// toward its first dead block: it copies as many live blocks as there is room for into another
// pack, cuts the pack short, and goes on with the room that this has made.
class PackCompactor {
 public:
  using Notes = std::vector<ipld::SeenKey>;
  // Makes the blocks that were noted count as live from now on.
  using Mark = std::function<Result<void>(const Notes&)>;

  struct Tally {
    std::uint64_t dead_blocks = 0;
    std::uint64_t cut_bytes = 0;
    std::uint64_t copied_bytes = 0;
    // Packs with dead blocks behind a live one for which there was no room.
    std::uint64_t stuck_packs = 0;
    // Where each pack that was cut ends now, or zero if it is gone. The index does not know yet.
    std::map<FileId, std::uint64_t> ends;
  };

  // The references must outlive it.
  PackCompactor(Repo& repo, BlocksByFile& by_file, BlocksByFile::Choose is_live, Mark mark,
                const Watch& watch);

  // The caller must have claimed the packs.
  Result<Tally> compact(const std::vector<FileRecord>& packs) &&;

 private:
  struct Job {
    FileId pack = 0;
    std::string path;
    // All is live up to here, and stays where it is.
    std::uint64_t floor = 0;
    // What is left of the pack, with any blocks that the file has lost.
    std::uint64_t end = 0;
    std::uint64_t bytes_to_copy = 0;
    bool is_done = false;
  };

  Result<std::optional<Job>> plan(const FileRecord& pack);
  // Each returns whether the pack got shorter.
  Result<bool> shorten_if_room(Job& job);
  Result<bool> shorten(Job& job);
  // The lowest offset after which all live blocks fit into the free space.
  Result<std::uint64_t> next_cut(const Job& job);
  Result<void> copy_if(const Job& job, std::uint64_t cut, const File& from,
                       const BlocksByFile::Choose& is_wanted);
  Result<bool> is_in_newer_pack(const BlocksByFile::Entry& entry);

  Repo* repo_;
  BlocksByFile* by_file_;
  BlocksByFile::Choose is_live_;
  Mark mark_;
  const Watch* watch_;
  Progress progress_{.phase = Phase::checking};
  Tally tally_;
};

}  // namespace dagferry::repo
