#include "repo/direct_writer.hpp"

#include <atomic>

namespace dagferry::repo {
namespace {

constexpr std::size_t direct_alignment = 4096;
constexpr std::size_t direct_chunk_bytes = 2 << 20;
constexpr std::size_t direct_chunks_max = 4;
constexpr std::size_t retry_piece_bytes = 64 << 10;
constexpr std::uint64_t early_sync_bytes = 8 << 20;
constexpr int direct_writers_max = 4;

std::atomic<int>& direct_writers() {
  static std::atomic<int> count = 0;
  return count;
}

}  // namespace

std::unique_ptr<DirectWriter> DirectWriter::open(DiskPool& pool, const File& file,
                                                 std::uint64_t offset) {
  if (direct_writers() >= direct_writers_max) return nullptr;
  std::optional<File> direct = file.reopen_direct(direct_alignment);
  return direct ? std::make_unique<DirectWriter>(pool, file, *std::move(direct), offset) : nullptr;
}

DirectWriter::DirectWriter(DiskPool& pool, const File& file, File direct, std::uint64_t offset)
    : pool_(&pool), file_(&file), direct_(std::move(direct)), filling_at_(offset) {
  ++direct_writers();
}

DirectWriter::~DirectWriter() { --direct_writers(); }

std::uint64_t DirectWriter::written_end() const {
  return chunks_.empty() ? filling_at_ : chunks_.front().offset;
}

Result<void> DirectWriter::append(ByteView bytes) {
  while (!bytes.empty()) {
    if (filled_ == 0) {
      while (chunks_.size() >= direct_chunks_max) TRY(finish_oldest());
      if (bytes_since_sync_ >= early_sync_bytes) start_sync();
      // A short chunk leads up to the first aligned offset.
      const std::size_t excess = filling_at_ % direct_alignment;
      filling_ = Buffer(excess == 0 ? direct_chunk_bytes : direct_alignment - excess);
    }
    const ByteView part = take(bytes, filling_.size() - filled_);
    copy_bytes(part, filling_.span().subspan(filled_));
    filled_ += part.size();
    if (filled_ == filling_.size()) submit();
  }
  return {};
}

void DirectWriter::submit() {
  const SharedBytes whole = std::move(filling_).freeze();
  const ByteView bytes = whole.view().first(std::exchange(filled_, 0));
  const std::uint64_t offset = std::exchange(filling_at_, filling_at_ + bytes.size());
  Chunk& chunk = chunks_.emplace_back(offset, whole.share(bytes));
  if (offset % direct_alignment != 0 || bytes.size() % direct_alignment != 0) return;
  chunk.task = pool_->start([this, &chunk, offset, bytes] {
    chunk.is_written = direct_.write_at(offset, bytes).has_value();
  });
}

// A direct write that failed is made again through the cache, which works or gives the cause.
Result<void> DirectWriter::finish_oldest() {
  Chunk& chunk = chunks_.front();
  chunk.task.wait();
  if (!chunk.is_written) {
    // A direct and a cached write must not meet in one page, and none may follow an error.
    for (Chunk& later : chunks_) later.task.wait();
    // In pieces, so that what fits on a full disk counts as written.
    for (ByteView rest = chunk.bytes.view(); !rest.empty();) {
      const ByteView piece = take(rest, retry_piece_bytes - (chunk.offset % retry_piece_bytes));
      TRY(file_->write_at(chunk.offset, piece));
      chunk.offset += piece.size();
      chunk.bytes.remove_prefix(piece.size());
    }
  }
  bytes_since_sync_ += chunk.bytes.size();
  chunks_.pop_front();
  return {};
}

// Flushes the disk's own cache early, so that the commit has little to wait for. The commit's sync
// reports any error, on another descriptor.
void DirectWriter::start_sync() {
  if (!sync_.is_done()) return;
  sync_ = pool_->start([this] { std::ignore = direct_.sync(); });
  bytes_since_sync_ = 0;
}

Result<void> DirectWriter::flush() {
  if (filled_ > 0) submit();
  while (!chunks_.empty()) TRY(finish_oldest());
  return {};
}

}  // namespace dagferry::repo
