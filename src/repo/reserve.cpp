#include "repo/reserve.hpp"

#include <algorithm>

namespace dagferry::repo {
namespace {

constexpr std::uint64_t spare_file_bytes = 512 << 10;
// Enough to move a block of the usual size to another pack, and to record that.
constexpr std::uint64_t reserve_file_bytes = 2 << 20;
// On a tiny disk, the reserve takes at most one part in so many of what is free.
constexpr std::uint64_t reserve_share_of_free = 3;

}  // namespace

void Reserve::keep() {
  const std::scoped_lock lock(mutex_);
  if (loans_ == 0) fill_both();
}

void Reserve::release_spare() { std::ignore = file_system_->remove(folder_ + "/spare"); }

Reserve::Loan Reserve::borrow() {
  const std::scoped_lock lock(mutex_);
  if (loans_++ == 0) {
    lent_bytes_ = bytes_in(folder_ + "/reserve");
    std::ignore = file_system_->remove(folder_ + "/reserve");
    release_spare();
  }
  return {nullptr, [this](void*) {
            const std::scoped_lock ending(mutex_);
            if (--loans_ == 0) fill_both();
          }};
}

bool Reserve::is_lent() const {
  const std::scoped_lock lock(mutex_);
  return loans_ > 0;
}

void Reserve::fill_both() {
  const std::string reserve = folder_ + "/reserve";
  if (const std::uint64_t kept = bytes_in(reserve); kept < reserve_file_bytes) {
    const auto space = file_system_->space_at(folder_);
    const std::uint64_t room = kept + (space ? space->free_bytes : 0);
    const std::uint64_t wanted = std::max(lent_bytes_, room / reserve_share_of_free);
    fill(reserve, std::min({wanted, room, reserve_file_bytes}));
  }
  fill(folder_ + "/spare", spare_file_bytes);
}

std::uint64_t Reserve::bytes_in(const std::string& path) const {
  const auto status = file_system_->status_of(path).value_or(std::nullopt);
  return status ? size_of(*status) : 0;
}

void Reserve::fill(const std::string& path, std::uint64_t bytes) const {
  const std::uint64_t kept = bytes_in(path);
  if (kept >= bytes) return;
  const auto file = file_system_->open(path, O_WRONLY | O_CREAT, 0600);
  if (!file) return;
  // The file system needs a little of what it calls free for its own records.
  for (; bytes > kept; bytes = std::min(bytes - 1, bytes / 8 * 7)) {
    const Result<void> allocated = file->allocate(bytes);
    if (allocated) return;
    if (allocated.error().code != ErrorCode::disk_full) break;
  }
  std::ignore = file->truncate(kept);
}

}  // namespace dagferry::repo
