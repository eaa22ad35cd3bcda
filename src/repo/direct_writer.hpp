#pragma once

#include <deque>

#include "base/os/file.hpp"
#include "repo/disk_pool.hpp"

namespace dagferry::repo {

// Writes a long run of bytes past the page cache, in the background. Filling the cache and writing
// it back costs more than all the rest of receiving, and pushes out what other programs need.
class DirectWriter {
 public:
  // Null if the file system cannot do it, or if a few others are at work, since each holds memory.
  // The references must outlive the writer.
  static std::unique_ptr<DirectWriter> open(DiskPool& pool, const File& file, std::uint64_t offset);

  DirectWriter(DiskPool& pool, const File& file, File direct, std::uint64_t offset);
  DirectWriter(const DirectWriter&) = delete;
  DirectWriter& operator=(const DirectWriter&) = delete;
  ~DirectWriter();

  // An error may be that of earlier bytes, which are kept for another try.
  Result<void> append(ByteView bytes);
  Result<void> flush();
  // What lies between these two may not be in the file yet.
  [[nodiscard]] std::uint64_t written_end() const;
  [[nodiscard]] std::uint64_t end() const { return filling_at_ + filled_; }

 private:
  struct Chunk {
    std::uint64_t offset;
    SharedBytes bytes;
    // Set by the task. Otherwise the chunk has to go through the page cache.
    bool is_written = false;
    DiskPool::Task task;
  };

  void submit();
  Result<void> finish_oldest();
  void start_sync();

  DiskPool* pool_;
  const File* file_;
  File direct_;
  std::deque<Chunk> chunks_;
  Buffer filling_;
  std::uint64_t filling_at_;
  std::size_t filled_ = 0;
  DiskPool::Task sync_;
  std::uint64_t bytes_since_sync_ = 0;
};

}  // namespace dagferry::repo
