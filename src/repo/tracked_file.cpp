#include "repo/tracked_file.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t gathered_write_bytes_max = 32 << 10;
constexpr std::size_t gathered_bytes_max = 256 << 10;
constexpr std::uint64_t write_back_bytes = 4 << 20;
// A smaller file stays in the page cache, for whoever reads it next.
constexpr std::uint64_t run_bytes_before_direct = 16 << 20;

}  // namespace

Result<void> TrackedFile::write(std::uint64_t offset, ByteView bytes) {
  // Most small files have one block, which would be copied for nothing.
  const bool small = offset > 0 && bytes.size() <= gathered_write_bytes_max;
  if (!small || offset != gathered_at_ + gathered_.size() ||
      gathered_.size() >= gathered_bytes_max) {
    TRY(flush_gathered());
  }
  if (!small) return write_through(offset, bytes);
  if (gathered_.empty()) gathered_at_ = offset;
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
  TRY(write_through(gathered_at_, gathered_));
  gathered_ = Bytes();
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
