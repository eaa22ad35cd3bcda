#include "base/bytes.hpp"

#include <sys/mman.h>

#include <deque>
#include <mutex>

#include "base/os/fork_guard.hpp"

namespace dagferry {
namespace {

constexpr std::size_t pool_granule_bytes = 32 << 10;
constexpr std::size_t pool_bytes_max = 16 << 20;
// Idle buffers of the wrong sizes make way for a new one, or each phase of a job would add its
// peak.
constexpr std::size_t pool_bytes_at_miss = 4 << 20;

class Pool {
 public:
  // Never destroyed: other threads and static objects may still hold buffers at exit.
  static Pool& instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  void* acquire(std::size_t capacity) {
    {
      const ForkGuard guard;
      const std::scoped_lock lock(mutex_);
      // The buffer released last is the likeliest to be in the processor's cache.
      const auto found = std::ranges::find(idle_, capacity, &Idle::capacity);
      if (found != idle_.end()) {
        void* memory = found->memory;
        idle_.erase(found);
        idle_bytes_ -= capacity;
        return memory;
      }
      trim_to(pool_bytes_at_miss);
    }
    // Outside the heap, where the holes that small objects leave could not be used for these.
    void* memory =
        ::mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    return memory;
  }

  void release(void* memory, std::size_t capacity) {
    const ForkGuard guard;
    const std::scoped_lock lock(mutex_);
    idle_.push_front({memory, capacity});
    idle_bytes_ += capacity;
    trim_to(pool_bytes_max);
  }

 private:
  void trim_to(std::size_t bytes) {
    for (; idle_bytes_ > bytes; idle_.pop_back()) {
      ::munmap(idle_.back().memory, idle_.back().capacity);
      idle_bytes_ -= idle_.back().capacity;
    }
  }

  struct Idle {
    void* memory;
    std::size_t capacity;
  };

  std::mutex mutex_;
  std::deque<Idle> idle_;
  std::size_t idle_bytes_ = 0;
};

}  // namespace

void append(Bytes& out, ByteView bytes) { out.insert(out.end(), bytes.begin(), bytes.end()); }

void append_big_endian(Bytes& out, std::uint64_t value, std::size_t width) {
  while (width-- > 0) out.push_back(static_cast<std::uint8_t>(value >> (8 * width)));
}

SharedBytes::SharedBytes(Bytes bytes) {
  auto owner = std::make_shared<const Bytes>(std::move(bytes));
  view_ = *owner;
  owner_ = std::move(owner);
}

Buffer::Buffer(std::size_t size) : size_(size) {
  if (size < pool_granule_bytes) {
    memory_ = {static_cast<std::uint8_t*>(::operator new(size)),
               [](std::uint8_t* memory) { ::operator delete(memory); }};
    return;
  }
  // A block, and the same block with a message's framing, fall in one size class.
  const std::size_t capacity = (size / pool_granule_bytes + 1) * pool_granule_bytes;
  memory_ = {static_cast<std::uint8_t*>(Pool::instance().acquire(capacity)),
             [capacity](std::uint8_t* memory) { Pool::instance().release(memory, capacity); }};
}

SharedBytes Buffer::copy_of(ByteView bytes) {
  Buffer buffer(bytes.size());
  copy_bytes(bytes, buffer.span());
  return std::move(buffer).freeze();
}

SharedBytes Buffer::freeze() && {
  const ByteView view = span();
  size_ = 0;
  return {std::move(memory_), view};
}

}  // namespace dagferry
