#pragma once

#include "base/os/file_system.hpp"
#include "repo/direct_writer.hpp"
#include "repo/storage_types.hpp"

namespace dagferry::repo {

// Where bytes were read. A file system that can clone lets their copy share the disk space.
struct Origin {
  // Null if there is none.
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;

  [[nodiscard]] Origin after(std::uint64_t bytes) const { return {file, offset + bytes}; }
  bool operator==(const Origin&) const = default;
};

// A file in which a batch records blocks, and which it may be writing.
class TrackedFile {
 public:
  // `pool` must outlive the file.
  TrackedFile(DiskPool& pool, FileRecord initial, File file)
      : record(std::move(initial)),
        committed_extent(record.extent),
        pool_(&pool),
        file_(std::move(file)) {}

  // Writes that follow each other may be held back until flush().
  Result<void> write(std::uint64_t offset, ByteView bytes, const Origin& origin = {});
  Result<void> flush();
  // Whether a flush that failed has left out some of this range.
  [[nodiscard]] bool lacks(const Location& range) const;
  Result<SharedBytes> read(const Location& range);

  [[nodiscard]] const File& file() const { return file_; }
  // Only while no write is held back.
  File exchange_file(File file) { return std::exchange(file_, std::move(file)); }
  // For a change that did not come through write().
  void note_unsynced() { unsynced_ = true; }
  // Whether it was written since the last call.
  bool take_unsynced() { return std::exchange(unsynced_, false); }

  FileRecord record;
  std::uint64_t committed_extent;
  // The file system that the file is on, if its writer knows that. It spares a system call.
  std::optional<dev_t> device;

 private:
  Result<void> flush_gathered();
  // Writes the gathered bytes up to the end of their last whole page, by cloning if it can.
  Result<void> flush_pages_of_origin();
  Result<void> flush_direct();
  Result<void> write_through(std::uint64_t offset, ByteView bytes);

  DiskPool* pool_;
  File file_;
  Bytes gathered_;
  std::uint64_t gathered_at_ = 0;
  Origin gathered_from_;
  bool may_clone_ = true;
  // The range of the latest consecutive writes.
  std::uint64_t run_start_ = 0;
  std::uint64_t run_end_ = 0;
  std::unique_ptr<DirectWriter> direct_;
  bool unsynced_ = false;
  std::uint64_t bytes_since_write_back_ = 0;
};

}  // namespace dagferry::repo
