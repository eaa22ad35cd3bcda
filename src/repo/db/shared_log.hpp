#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <vector>

#include "base/bytes.hpp"

namespace dagferry::repo {

// What the connections to one database know of its write-ahead log. They are all in this process,
// so SQLite's index of the log needs no file, and its locks no system call. Safe to use from
// several threads.
class SharedLog {
 public:
  // A bit for each of SQLite's eight locks.
  struct Locks {
    unsigned shared = 0;
    unsigned exclusive = 0;
  };

  // These take the place of SQLite's xShmMap, xShmLock and xShmBarrier.
  void* map(std::size_t region, std::size_t bytes, bool extend);
  // Changes one connection's locks, unless the others' are in the way.
  bool relock(Locks& held, Locks wanted);
  void synchronise() { const std::scoped_lock lock(mutex_); }

  // SQLite checks the log only when it opens it, so we remember what we have written there since.
  // Zero stands for no checksum.
  std::uint64_t sum_of(std::size_t frame);
  void set_sum(std::size_t frame, std::uint64_t sum);
  void forget_sums();

 private:
  std::mutex mutex_;
  std::deque<Bytes> regions_;
  std::array<int, 8> sharers_{};
  unsigned exclusive_ = 0;
  std::vector<std::uint64_t> sums_;
};

}  // namespace dagferry::repo
