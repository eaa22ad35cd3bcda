// What go-graphsync forces on the framing of messages. It resets a stream on which no whole message
// has arrived for 10 s, and silently loses a message that races the reset.
#pragma once

#include "base/limits.hpp"
#include "base/time.hpp"

namespace dagferry::graphsync::go {

// A stream that has been quiet for this long is closed, or given an empty message.
inline constexpr Duration quiet_time_max = std::chrono::seconds(3);
// A message of this size takes 6 s at 20 KiB/s. Only a single block makes a larger one.
inline constexpr std::size_t message_bytes_target = 128 << 10;
// The reset of a younger stream has some other cause than a slow message.
inline constexpr Duration read_timeout_min = std::chrono::seconds(9);
// Go does not limit the entries in a response, so on a long resume it passes its own size limit.
inline constexpr std::size_t response_bytes_max = 4 * limits::message_bytes;

}  // namespace dagferry::graphsync::go
