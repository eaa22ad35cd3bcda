#pragma once

#include "repo/direct_writer.hpp"
#include "repo/index/index.hpp"

namespace dagferry::repo {

// A file in which a batch records blocks, and which it may be writing.
class TrackedFile {
 public:
  TrackedFile(FileRecord initial, File file)
      : record(std::move(initial)), committed_extent(record.extent), file_(std::move(file)) {}

  // Writes that follow each other may be held back until flush().
  Result<void> write(std::uint64_t offset, ByteView bytes);
  Result<void> flush();
  // Whether a flush that failed has left out some of this range.
  [[nodiscard]] bool lacks(const Location& range) const;
  Result<SharedBytes> read(FileSystem& file_system, const Location& range);

  [[nodiscard]] const File& file() const { return file_; }
  // Nothing may be held back.
  File exchange_file(File file) { return std::exchange(file_, std::move(file)); }
  // For a change that did not come through write().
  void note_unsynced() { unsynced_ = true; }
  // Whether it was written since the last call.
  bool take_unsynced() { return std::exchange(unsynced_, false); }

  FileRecord record;
  std::uint64_t committed_extent;

 private:
  Result<void> flush_gathered();
  Result<void> flush_direct();
  Result<void> write_through(std::uint64_t offset, ByteView bytes);

  File file_;
  Bytes gathered_;
  std::uint64_t gathered_at_ = 0;
  // The writes that have followed each other so far.
  std::uint64_t run_start_ = 0;
  std::uint64_t run_end_ = 0;
  std::unique_ptr<DirectWriter> direct_;
  bool unsynced_ = false;
  std::uint64_t bytes_since_write_back_ = 0;
};

}  // namespace dagferry::repo
