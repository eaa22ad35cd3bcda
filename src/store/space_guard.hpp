#pragma once

#include <atomic>
#include <string>

#include "base/result.hpp"

namespace dagferry::store {

// What an ordinary user may still write on the disk of this path.
Result<std::uint64_t> free_bytes_at(const std::string& path);

// Keeps one writer on one disk above the floor of free space. It looks at the disk every few
// mebibytes, so each writer can undercut the floor by that much.
class SpaceGuard {
 public:
  // What a file, a folder or a symlink takes on a usual disk, beyond its content.
  static constexpr std::uint64_t entry_bytes = 4096;

  explicit SpaceGuard(const std::atomic<std::uint64_t>& floor) : floor_(&floor) {}

  // Comes before the write. Fails with `disk_full`.
  Result<void> spend(const std::string& path, std::uint64_t bytes);

 private:
  const std::atomic<std::uint64_t>* floor_;
  std::uint64_t unchecked_bytes_left_ = 0;
};

}  // namespace dagferry::store
