#pragma once

#include <mutex>

#include "base/os/file_system.hpp"

namespace dagferry::repo {

// Disk space that a repo sets aside for when its disk is full. A failure to get it is no error.
// Safe to use from several threads.
//
// The file `spare` is for a writer, which gives it up to record what it has verified. The file
// `reserve` is only lent, to those who make room, so they find it there every time.
class Reserve {
 public:
  // The space is set aside again when the last loan is destroyed.
  using Loan = std::shared_ptr<void>;

  Reserve(FileSystem& file_system, std::string folder)
      : file_system_(&file_system), folder_(std::move(folder)) {}

  // Makes up for what either file lacks.
  void keep();
  void release_spare();
  Loan borrow();
  [[nodiscard]] bool is_lent() const;

 private:
  void fill_both();
  [[nodiscard]] std::uint64_t bytes_in(const std::string& path) const;
  void fill(const std::string& path, std::uint64_t bytes) const;

  FileSystem* file_system_;
  std::string folder_;
  mutable std::mutex mutex_;
  std::size_t loans_ = 0;
  std::uint64_t lent_bytes_ = 0;
};

}  // namespace dagferry::repo
