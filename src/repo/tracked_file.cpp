#include "repo/tracked_file.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t gathered_write_bytes_max = 32 << 10;
constexpr std::size_t gathered_bytes_max = 256 << 10;
constexpr std::size_t clone_alignment = 4096;
// Shorter clones would cut the file into more extents than they are worth.
constexpr std::size_t clone_bytes_min = 256 << 10;
constexpr std::size_t clone_bytes_max = 4 << 20;
constexpr std::uint64_t write_back_bytes = 4 << 20;
// A smaller file stays in the page cache, for whoever reads it next.
constexpr std::uint64_t run_bytes_before_direct = 16 << 20;

}  // namespace

Result<void> TrackedFile::write(std::uint64_t offset, ByteView bytes, const Origin& origin) {
  const bool clones = may_clone_ && origin.file && (offset - origin.offset) % clone_alignment == 0;
  // Most small files have one block, which would be copied for nothing.
  const bool gathers = clones || (offset > 0 && bytes.size() <= gathered_write_bytes_max);
  const bool fits = clones ? origin == gathered_from_.after(gathered_.size())
                           : !gathered_from_.file && gathered_.size() < gathered_bytes_max;
  if (!gathers || !fits || offset != gathered_at_ + gathered_.size()) TRY(flush_gathered());
  if (!gathers) return write_through(offset, bytes);
  if (gathered_.size() >= clone_bytes_max) TRY(flush_pages_of_origin());
  if (gathered_.empty()) {
    gathered_at_ = offset;
    gathered_from_ = clones ? origin : Origin();
  }
  append(gathered_, bytes);
  return {};
}

Result<void> TrackedFile::flush() {
  const Result<void> gathered = flush_gathered();
  TRY(flush_direct());
  return gathered;
}

Result<void> TrackedFile::flush_direct() {
  if (direct_) TRY(direct_->flush());
  direct_ = nullptr;
  return {};
}

Result<void> TrackedFile::flush_gathered() {
  if (gathered_.empty()) return {};
  if (gathered_from_.file && gathered_.size() >= clone_bytes_min) TRY(flush_pages_of_origin());
  if (!gathered_.empty()) TRY(write_through(gathered_at_, gathered_));
  gathered_ = Bytes();
  gathered_from_ = {};
  return {};
}

Result<void> TrackedFile::flush_pages_of_origin() {
  const std::size_t head = (clone_alignment - (gathered_at_ % clone_alignment)) % clone_alignment;
  const std::size_t end = head + ((gathered_.size() - head) / clone_alignment * clone_alignment);
  const ByteView pages = ByteView(gathered_).subspan(head, end - head);
  const Origin from = gathered_from_.after(head);
  if (head > 0) TRY(write_through(gathered_at_, ByteView(gathered_).first(head)));
  TRY(flush_direct());
  unsynced_ = true;
  may_clone_ = file_.clone_at(gathered_at_ + head, *from.file, from.offset, pages.size());
  // The origin may have been written to since its bytes were read and verified.
  if (may_clone_) {
    const Result<SharedBytes> now = from.file->read_at(from.offset, pages.size());
    may_clone_ = now && equal(now->view(), pages);
  }
  if (!may_clone_) TRY(write_through(gathered_at_ + head, pages));
  gathered_.erase(gathered_.begin(), gathered_.begin() + static_cast<std::ptrdiff_t>(end));
  gathered_at_ += end;
  gathered_from_ = gathered_from_.after(end);
  return {};
}

Result<void> TrackedFile::write_through(std::uint64_t offset, ByteView bytes) {
  unsynced_ = true;
  if (direct_ && offset != direct_->end()) TRY(flush_direct());
  if (offset != run_end_) run_start_ = offset;
  run_end_ = offset + bytes.size();
  // What goes into a pack is often read again at once.
  if (!direct_ && !record.is_pack && offset - run_start_ >= run_bytes_before_direct)
    direct_ = DirectWriter::open(*pool_, file_, offset);
  if (direct_) return direct_->append(bytes);
  TRY(file_.write_at(offset, bytes));
  bytes_since_write_back_ += bytes.size();
  if (bytes_since_write_back_ >= write_back_bytes) {
    file_.start_write_back();
    bytes_since_write_back_ = 0;
  }
  return {};
}

bool TrackedFile::lacks(const Location& range) const {
  const auto touches = [&range](std::uint64_t start, std::uint64_t end) {
    return start < end && range.offset + range.size >= start && range.offset <= end;
  };
  return touches(gathered_at_, gathered_at_ + gathered_.size()) ||
         (direct_ && touches(direct_->written_end(), direct_->end()));
}

Result<SharedBytes> TrackedFile::read(const Location& range) {
  if (lacks(range)) TRY(flush());
  return file_.read_at(range.offset, range.size);
}

}  // namespace dagferry::repo
