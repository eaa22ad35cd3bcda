#pragma once

#include <atomic>

#include "base/os/file_system.hpp"

namespace dagferry::repo {

// The space that writers leave free on a disk. Safe to use from several threads.
class SpaceFloor {
 public:
  // Without a value, the floor follows from each disk's size.
  void set(std::optional<std::uint64_t> bytes) { bytes_ = bytes.value_or(by_size); }
  [[nodiscard]] std::uint64_t on(const DiskSpace& disk) const;

 private:
  static constexpr std::uint64_t by_size = UINT64_MAX;

  std::atomic<std::uint64_t> bytes_ = by_size;
};

// Keeps one writer on one disk above the floor of free space. It looks at the disk every few
// mebibytes, so each writer can undercut the floor by that much.
class SpaceGuard {
 public:
  // What a file, a folder or a symlink takes on a usual disk, beyond its content.
  static constexpr std::uint64_t entry_bytes = 4096;

  SpaceGuard(FileSystem& file_system, const SpaceFloor& floor)
      : file_system_(&file_system), floor_(&floor) {}

  void override_floor(std::optional<std::uint64_t> bytes) { own_floor_ = bytes; }
  // Comes before the write. Fails with `disk_full`.
  Result<void> spend(const std::string& path, std::uint64_t bytes);
  // Fails in the same way unless this much fits in the folder, which is where `path` goes.
  Result<void> check_fits(const std::string& folder, const std::string& path, std::uint64_t bytes);

 private:
  FileSystem* file_system_;
  const SpaceFloor* floor_;
  std::optional<std::uint64_t> own_floor_;
  std::uint64_t unchecked_bytes_left_ = 0;
};

}  // namespace dagferry::repo
