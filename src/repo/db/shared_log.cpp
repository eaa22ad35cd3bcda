#include "repo/db/shared_log.hpp"

namespace dagferry::repo {

void* SharedLog::map(std::size_t region, std::size_t bytes, bool extend) {
  const std::scoped_lock lock(mutex_);
  while (extend && regions_.size() <= region) regions_.emplace_back(bytes);
  return region < regions_.size() ? regions_[region].data() : nullptr;
}

bool SharedLog::relock(Locks& held, Locks wanted) {
  const std::scoped_lock lock(mutex_);
  const auto bit = [](unsigned locks, std::size_t at) {
    return static_cast<int>(locks >> at & 1U);
  };
  const unsigned others_exclusive = exclusive_ & ~held.exclusive;
  if (((wanted.shared | wanted.exclusive) & others_exclusive) != 0) return false;
  for (std::size_t at = 0; at < sharers_.size(); ++at) {
    if (bit(wanted.exclusive, at) != 0 && sharers_.at(at) > bit(held.shared, at)) return false;
  }
  for (std::size_t at = 0; at < sharers_.size(); ++at)
    sharers_.at(at) += bit(wanted.shared, at) - bit(held.shared, at);
  exclusive_ = others_exclusive | wanted.exclusive;
  held = wanted;
  return true;
}

std::uint64_t SharedLog::sum_of(std::size_t frame) {
  const std::scoped_lock lock(mutex_);
  return frame < sums_.size() ? sums_[frame] : 0;
}

void SharedLog::set_sum(std::size_t frame, std::uint64_t sum) {
  const std::scoped_lock lock(mutex_);
  if (frame >= sums_.size()) sums_.resize(frame + 1);
  sums_[frame] = sum;
}

void SharedLog::forget_sums() {
  const std::scoped_lock lock(mutex_);
  sums_.clear();
}

}  // namespace dagferry::repo
