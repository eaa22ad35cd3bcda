#include "store/tracked_file.hpp"

namespace dagferry::store {
namespace {

constexpr std::size_t gathered_write_bytes_max = 32 << 10;
constexpr std::size_t gathered_bytes_max = 256 << 10;
constexpr std::uint64_t write_back_bytes = 4 << 20;

}  // namespace

Result<void> TrackedFile::write(std::uint64_t offset, ByteView bytes) {
  const bool small = bytes.size() <= gathered_write_bytes_max;
  if (!small || offset != gathered_at_ + gathered_.size() ||
      gathered_.size() >= gathered_bytes_max) {
    TRY(flush());
  }
  if (!small) return write_through(offset, bytes);
  if (gathered_.empty()) gathered_at_ = offset;
  append(gathered_, bytes);
  return {};
}

Result<void> TrackedFile::flush() {
  if (gathered_.empty()) return {};
  TRY(write_through(gathered_at_, gathered_));
  gathered_ = Bytes();
  return {};
}

Result<void> TrackedFile::write_through(std::uint64_t offset, ByteView bytes) {
  unsynced_ = true;
  TRY(file_.write_at(offset, bytes));
  bytes_since_write_back_ += bytes.size();
  if (bytes_since_write_back_ >= write_back_bytes) {
    // Starts the disk early, so that the sync has little left to wait for. Errors show there.
    ::sync_file_range(file_.descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
    bytes_since_write_back_ = 0;
  }
  return {};
}

bool TrackedFile::lacks(const Location& range) const {
  return !gathered_.empty() && range.offset + range.size >= gathered_at_ &&
         range.offset <= gathered_at_ + gathered_.size();
}

Result<SharedBytes> TrackedFile::read(const Location& range) {
  if (lacks(range)) TRY(flush());
  if (file_.is_open()) return file_.read_at(range.offset, range.size);
  const File again =
      TRY(File::open(record.staging.empty() ? record.path : record.staging, O_RDONLY));
  return again.read_at(range.offset, range.size);
}

}  // namespace dagferry::store
