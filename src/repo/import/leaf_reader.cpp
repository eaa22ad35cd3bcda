#include "repo/import/leaf_reader.hpp"

namespace dagferry::repo {
namespace {

// Long enough that few content-defined chunks are read twice.
constexpr std::size_t stretch_bytes_min = 2 << 20;
// Bounds the time between two looks at the caller's stop token.
constexpr int short_holes_max = 4096;

}  // namespace

Result<unixfs::Leaf> LeafReader::next() {
  unixfs::Leaf leaf = TRY(leaf_at_offset());
  offset_ = leaf.file_bytes == 0 ? size_ : offset_ + leaf.file_bytes;
  return leaf;
}

Result<unixfs::Leaf> LeafReader::leaf_at_offset() {
  if (offset_ >= data_end_) find_data();
  if (offset_ + profile_->chunk_bytes <= data_start_) {
    if (!zeros_)
      zeros_ = TRY(unixfs::make_leaf(*profile_, SharedBytes(Bytes(profile_->chunk_bytes))));
    return *zeros_;
  }
  for (read_ahead(); !ahead_.empty(); read_ahead()) {
    Stretch& stretch = ahead_.front();
    std::exchange(stretch.task, {}).wait();
    if (!stretch.leaves) return std::unexpected(stretch.leaves.error());
    std::deque<unixfs::Leaf>& leaves = *stretch.leaves;
    for (; !leaves.empty() && stretch.offset < offset_; leaves.pop_front())
      stretch.offset += leaves.front().file_bytes;
    if (leaves.empty()) {
      ahead_.pop_front();
    } else if (stretch.offset == offset_) {
      return leaves.front();
    } else {
      break;
    }
  }
  const std::deque<unixfs::Leaf> leaves = TRY(read_leaves(offset_, profile_->chunk_bytes, 1));
  return leaves.empty() ? unixfs::make_leaf(*profile_, {}) : leaves.front();
}

void LeafReader::find_data() {
  data_end_ = data_start_ = std::min(file_->next_data(offset_), size_);
  for (int holes = 0; holes < short_holes_max && data_end_ < size_; ++holes) {
    const std::uint64_t data = file_->next_data(data_end_);
    if (data - data_end_ >= profile_->chunk_bytes) break;
    data_end_ = std::min(file_->next_hole(data), size_);
  }
}

void LeafReader::read_ahead() {
  const std::size_t stretch_bytes =
      std::max(stretch_bytes_min, profile_->chunk_bytes * ipld::large_blocks_per_hashing());
  ahead_end_ = std::max(ahead_end_, offset_);
  while (ahead_.size() < DiskPool::tasks_ahead(stretch_bytes) && ahead_end_ < data_end_) {
    // Whole chunks, so that a stretch which follows a short hole is in step too.
    const std::uint64_t chunks = (data_end_ - ahead_end_) / profile_->chunk_bytes + 1;
    const std::size_t size = std::min<std::uint64_t>(stretch_bytes, chunks * profile_->chunk_bytes);
    Stretch& stretch = ahead_.emplace_back(ahead_end_);
    stretch.task = pool_->start(
        [this, &stretch, size] { stretch.leaves = read_leaves(stretch.offset, size, SIZE_MAX); });
    ahead_end_ += size;
  }
}

Result<std::deque<unixfs::Leaf>> LeafReader::read_leaves(std::uint64_t offset, std::size_t size,
                                                         std::size_t count_max) const {
  const SharedBytes bytes =
      TRY(file_->read_at(offset, std::min<std::uint64_t>(size, size_ - offset)));
  const bool reach_end = bytes.size() < size || offset + size == size_;
  std::vector<SharedBytes> chunks;
  unixfs::cut_chunks(*profile_, bytes, reach_end, chunks);
  chunks.resize(std::min(chunks.size(), count_max));
  const std::vector<unixfs::Leaf> leaves = TRY(unixfs::make_leaves(*profile_, chunks));
  return std::deque(leaves.begin(), leaves.end());
}

}  // namespace dagferry::repo
