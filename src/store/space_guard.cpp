#include "store/space_guard.hpp"

#include <sys/statvfs.h>

#include "base/text.hpp"
#include "store/file.hpp"

namespace dagferry::store {
namespace {

constexpr std::uint64_t unchecked_bytes_max = 4 << 20;

}  // namespace

Result<std::uint64_t> free_bytes_at(const std::string& path) {
  struct statvfs disk{};
  if (::statvfs(path.c_str(), &disk) != 0) return fail_on_path("look at the disk of", path);
  return std::uint64_t{disk.f_bavail} * disk.f_frsize;
}

Result<void> SpaceGuard::spend(const std::string& path, std::uint64_t bytes) {
  const std::uint64_t floor = *floor_;
  if (floor == 0) return {};
  if (bytes > unchecked_bytes_left_) {
    const std::uint64_t free = TRY(free_bytes_at(parent_of(path)));
    if (free < floor + bytes) {
      return fail(ErrorCode::disk_full,
                  "cannot write {}: its disk has {} free, and the free-space floor is {}",
                  quote(path), format_size(free), format_size(floor));
    }
    unchecked_bytes_left_ = std::min(free - floor, bytes + unchecked_bytes_max);
  }
  unchecked_bytes_left_ -= bytes;
  return {};
}

}  // namespace dagferry::store
