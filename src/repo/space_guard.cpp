#include "repo/space_guard.hpp"

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace dagferry::repo {
namespace {

constexpr std::uint64_t unchecked_bytes_max = 4 << 20;
// Enough for other programs to save their work, and little enough not to be in the way.
constexpr std::uint64_t default_floor_bytes_max = 256 << 20;
constexpr std::uint64_t default_floor_divisor = 100;

}  // namespace

std::uint64_t SpaceFloor::on(const DiskSpace& disk) const {
  const std::uint64_t bytes = bytes_;
  if (bytes != by_size) return bytes;
  return std::min(disk.total_bytes / default_floor_divisor, default_floor_bytes_max);
}

Result<void> SpaceGuard::spend(const std::string& path, std::uint64_t bytes) {
  if (own_floor_ == 0) return {};
  if (bytes > unchecked_bytes_left_) TRY(check_fits(parent_of(path), path, bytes));
  unchecked_bytes_left_ -= bytes;
  return {};
}

Result<void> SpaceGuard::check_fits(const std::string& folder, const std::string& path,
                                    std::uint64_t bytes) {
  const DiskSpace disk = TRY(file_system_->space_at(folder));
  const std::uint64_t floor = own_floor_.value_or(floor_->on(disk));
  // Some FUSE file systems report no size at all.
  const std::uint64_t room =
      disk.total_bytes == 0 ? count_max : disk.free_bytes - std::min(floor, disk.free_bytes);
  if (bytes > room) {
    return fail(ErrorCode::disk_full,
                "cannot write {}: No space left for {} more; its disk has {} free, and the "
                "free-space floor (--min-free) is {}",
                quote(path), format_size(bytes), format_size(disk.free_bytes), format_size(floor));
  }
  unchecked_bytes_left_ = std::min(room, saturating_add(bytes, unchecked_bytes_max));
  return {};
}

}  // namespace dagferry::repo
