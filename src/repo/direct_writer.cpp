#include "repo/direct_writer.hpp"

#include <atomic>

#include "base/background.hpp"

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

std::unique_ptr<DirectWriter> DirectWriter::open(const File& file, std::uint64_t offset) {
  if (direct_writers() >= direct_writers_max) return nullptr;
  std::optional<File> direct = file.reopen_direct(direct_alignment);
  return direct ? std::make_unique<DirectWriter>(file, *std::move(direct), offset) : nullptr;
}

DirectWriter::DirectWriter(const File& file, File direct, std::uint64_t offset)
    : file_(&file), direct_(std::move(direct)), filling_at_(offset) {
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
  chunk.written = try_in_background(
      [this, offset, bytes] { return direct_.write_at(offset, bytes).has_value(); });
}

// Whatever kept a direct write from working, an ordinary one does or says why not.
Result<void> DirectWriter::finish_oldest() {
  Chunk& chunk = chunks_.front();
  if (!chunk.written.valid() || !chunk.written.get()) {
    // The two kinds must not meet in one page. And after an error, nothing more may reach the file.
    for (const Chunk& later : chunks_) {
      if (later.written.valid()) later.written.wait();
    }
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

// The disk has a cache of its own. Emptied as we go, it leaves the commit little to wait for.
// Errors show there, on another descriptor.
void DirectWriter::start_sync() {
  if (sync_.valid() && sync_.wait_for(std::chrono::seconds()) != std::future_status::ready) return;
  sync_ = try_in_background([this] { std::ignore = direct_.sync(); });
  bytes_since_sync_ = 0;
}

Result<void> DirectWriter::flush() {
  if (filled_ > 0) submit();
  while (!chunks_.empty()) TRY(finish_oldest());
  return {};
}

}  // namespace dagferry::repo
