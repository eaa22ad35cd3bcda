#include "repo/import/leaf_pool.hpp"

namespace dagferry::repo {
namespace {

// More would outrun any disk.
constexpr unsigned hashing_threads_max = 4;
constexpr std::uint64_t chunks_ahead_max = 8;

}  // namespace

LeafPool::LeafPool(const File& file, std::uint64_t size, const unixfs::Profile& profile)
    : file_(&file),
      size_(size),
      profile_(profile),
      chunks_((size + profile.chunk_bytes - 1) / profile.chunk_bytes) {
  const unsigned count = std::clamp(std::thread::hardware_concurrency(), 1U, hashing_threads_max);
  while (threads_.size() < count)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

void LeafPool::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return begun_ < taken_ + chunks_ahead_max; }) &&
         begun_ < chunks_ && !stop.stop_requested()) {
    const std::uint64_t number = begun_++;
    lock.unlock();
    Result<unixfs::Leaf> leaf = hash_chunk(number);
    lock.lock();
    ready_.emplace(number, std::move(leaf));
    changed_.notify_all();
  }
}

Result<unixfs::Leaf> LeafPool::hash_chunk(std::uint64_t number) const {
  const std::uint64_t offset = number * profile_.chunk_bytes;
  const std::size_t size = std::min<std::uint64_t>(profile_.chunk_bytes, size_ - offset);
  return unixfs::make_leaf(profile_, TRY(file_->read_at(offset, size)));
}

Result<unixfs::Leaf> LeafPool::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return ready_.contains(taken_); });
  Result<unixfs::Leaf> leaf = std::move(ready_.extract(taken_++).mapped());
  changed_.notify_all();
  return leaf;
}

}  // namespace dagferry::repo
