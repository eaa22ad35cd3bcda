#pragma once

#include <deque>

#include "base/os/file.hpp"
#include "repo/disk_pool.hpp"
#include "unixfs/builder.hpp"

namespace dagferry::repo {

// Reads and hashes a large file's chunks in the background, a few stretches ahead of their use. It
// does not read holes.
//
// Each stretch is cut as if a chunk began at its start. If the content defines the chunks, that is
// mostly wrong, but the cuts fall into step with the true ones after a few chunks. Those few are
// read again.
class LeafReader {
 public:
  // A smaller file is hashed sooner without other threads.
  static constexpr std::uint64_t file_bytes_min = 4 << 20;

  // Reads the first `size` bytes. The references must outlive the reader.
  LeafReader(DiskPool& pool, const File& file, std::uint64_t size, const unixfs::Profile& profile)
      : pool_(&pool), file_(&file), size_(size), profile_(&profile) {}

  [[nodiscard]] bool has_next() const { return offset_ < size_; }
  // In the file's order. If the file has shrunk, the last leaf is short.
  Result<unixfs::Leaf> next();

 private:
  struct Stretch {
    // Of the first leaf that is left.
    std::uint64_t offset = 0;
    Result<std::deque<unixfs::Leaf>> leaves;
    DiskPool::Task task;
  };

  Result<unixfs::Leaf> leaf_at_offset();
  void find_data();
  void read_ahead();
  // At most `count_max` leaves, from the whole chunks in a range.
  [[nodiscard]] Result<std::deque<unixfs::Leaf>> read_leaves(std::uint64_t offset, std::size_t size,
                                                             std::size_t count_max) const;

  DiskPool* pool_;
  const File* file_;
  std::uint64_t size_;
  const unixfs::Profile* profile_;
  std::uint64_t offset_ = 0;
  // A hole reaches up to the start. Holes from there to the end are too short to hold a chunk.
  std::uint64_t data_start_ = 0;
  std::uint64_t data_end_ = 0;
  std::uint64_t ahead_end_ = 0;
  std::optional<unixfs::Leaf> zeros_;
  std::deque<Stretch> ahead_;
};

}  // namespace dagferry::repo
