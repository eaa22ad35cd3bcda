#pragma once

#include <deque>

#include "base/os/file.hpp"
#include "repo/disk_pool.hpp"
#include "unixfs/builder.hpp"

namespace dagferry::repo {

// Reads and hashes a large file's chunks in the background, a few ahead of their use.
class LeafReader {
 public:
  // A smaller file is hashed sooner without other threads.
  static constexpr std::uint64_t file_bytes_min = 4 << 20;

  // Reads the first `size` bytes. The references must outlive the reader.
  LeafReader(DiskPool& pool, const File& file, std::uint64_t size, const unixfs::Profile& profile)
      : pool_(&pool), file_(&file), size_(size), profile_(&profile) {}

  [[nodiscard]] bool has_next() const { return !ahead_.empty() || offset_ < size_; }
  // In the file's order. A leaf is short if the file has shrunk.
  Result<unixfs::Leaf> next();

 private:
  struct Chunk {
    std::optional<Result<unixfs::Leaf>> leaf;
    DiskPool::Task task;
  };

  DiskPool* pool_;
  const File* file_;
  std::uint64_t size_;
  const unixfs::Profile* profile_;
  std::uint64_t offset_ = 0;
  std::deque<Chunk> ahead_;
};

}  // namespace dagferry::repo
