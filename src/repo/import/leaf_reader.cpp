#include "repo/import/leaf_reader.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t chunks_ahead_max = 8;

Result<unixfs::Leaf> read_leaf(const File& file, std::uint64_t offset, std::size_t size,
                               const unixfs::Profile& profile) {
  return unixfs::make_leaf(profile, TRY(file.read_at(offset, size)));
}

}  // namespace

Result<unixfs::Leaf> LeafReader::next() {
  while (ahead_.size() < chunks_ahead_max && offset_ < size_) {
    const std::size_t size = std::min<std::uint64_t>(profile_->chunk_bytes, size_ - offset_);
    Chunk& chunk = ahead_.emplace_back();
    chunk.task = pool_->start([this, &chunk, offset = offset_, size] {
      chunk.leaf = read_leaf(*file_, offset, size, *profile_);
    });
    offset_ += size;
  }
  ahead_.front().task.wait();
  Result<unixfs::Leaf> leaf = *std::move(ahead_.front().leaf);
  ahead_.pop_front();
  return leaf;
}

}  // namespace dagferry::repo
