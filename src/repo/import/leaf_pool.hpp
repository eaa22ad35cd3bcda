#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/os/file.hpp"
#include "unixfs/builder.hpp"

namespace dagferry::repo {

// Reads and hashes a large file's chunks on several threads, a few ahead of their use.
class LeafPool {
 public:
  // A smaller file is hashed sooner than the threads would pay for themselves.
  static constexpr std::uint64_t file_bytes_min = 4 << 20;

  // Of the first `size` bytes. `file` must outlive the pool.
  LeafPool(const File& file, std::uint64_t size, const unixfs::Profile& profile);

  [[nodiscard]] bool has_next() const { return taken_ < chunks_; }
  // In the file's order. A leaf is short if the file has shrunk.
  Result<unixfs::Leaf> next();

 private:
  void work(const std::stop_token& stop);
  [[nodiscard]] Result<unixfs::Leaf> hash_chunk(std::uint64_t number) const;

  const File* file_;
  std::uint64_t size_;
  unixfs::Profile profile_;
  std::uint64_t chunks_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::uint64_t begun_ = 0;
  std::uint64_t taken_ = 0;
  std::map<std::uint64_t, Result<unixfs::Leaf>> ready_;
  // Last, so that they end first.
  std::vector<std::jthread> threads_;
};

}  // namespace dagferry::repo
