#pragma once

#include "base/time.hpp"
#include "net/peer_id.hpp"

namespace dagferry::routing {

// Fine enough to order records, and wide enough for the year 9999.
using CalendarTime = std::chrono::sys_time<std::chrono::microseconds>;

// What the owner of a key has signed.
struct IpnsRecord {
  static constexpr std::size_t bytes_max = 10 << 10;

  // Fails with `corrupt` unless the name's key has signed it, and it has not expired.
  static Result<IpnsRecord> verify(const net::PeerId& name, ByteView bytes, CalendarTime now);

  // In the order in which they decide which record is the newer.
  std::uint64_t sequence = 0;
  CalendarTime expiry;
  Bytes bytes;
  // A path, like /ipfs/CID/a.
  std::string value;

  auto operator<=>(const IpnsRecord&) const = default;
};

}  // namespace dagferry::routing
