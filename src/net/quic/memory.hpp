#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace dagferry::net::quic {

// QUIC keeps in the process what TCP keeps in the kernel's buffers, so we must bound it ourselves.
struct MemoryLimits {
  struct Limit {
    std::uint64_t each = 0;
    std::uint64_t in_all = 0;
    // What a connection may have whatever the others have.
    std::uint64_t always = 0;
  };

  // Sent, and kept to be sent again. One connection can have 1.3 Gbit/s at a round trip of 100 ms.
  Limit unacknowledged{16 << 20, 256 << 20, 64 << 10};
  // See Connection::held_bytes().
  Limit held{64 << 20, 256 << 20, 512 << 10};
};

// Counts that memory, for all connections of a transport.
class Memory {
 public:
  // One connection's part.
  struct Share {
    std::uint64_t unacknowledged_bytes = 0;
    std::uint64_t held_bytes = 0;
  };

  explicit Memory(MemoryLimits limits) : limits_(limits) {}

  // Returns how many the connection may have.
  std::uint64_t count_unacknowledged(Share& share, std::uint64_t bytes) {
    total_.unacknowledged_bytes += bytes - std::exchange(share.unacknowledged_bytes, bytes);
    return allowance(limits_.unacknowledged, total_.unacknowledged_bytes - bytes);
  }

  // False if it has grown beyond what the connection may have.
  bool count_held(Share& share, std::uint64_t bytes) {
    const std::uint64_t before = std::exchange(share.held_bytes, bytes);
    total_.held_bytes += bytes - before;
    return bytes <= std::max(before, allowance(limits_.held, total_.held_bytes - bytes));
  }

  void forget(const Share& share) {
    total_.unacknowledged_bytes -= share.unacknowledged_bytes;
    total_.held_bytes -= share.held_bytes;
  }

 private:
  static std::uint64_t allowance(const MemoryLimits::Limit& limit, std::uint64_t of_others) {
    return std::clamp(limit.in_all - std::min(limit.in_all, of_others), limit.always, limit.each);
  }

  MemoryLimits limits_;
  Share total_;
};

}  // namespace dagferry::net::quic
