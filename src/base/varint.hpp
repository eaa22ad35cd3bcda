// Unsigned varints as multiformats defines them: at most nine bytes, in the shortest form.
#pragma once

#include <optional>

#include "base/bytes.hpp"

namespace dagferry {

inline constexpr std::size_t varint_bytes_max = 9;

// `value` must be below 2^63.
inline void append_varint(Bytes& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) out.push_back(static_cast<std::uint8_t>(value | 0x80U));
  out.push_back(static_cast<std::uint8_t>(value));
}

inline Bytes length_prefixed(ByteView message) {
  Bytes frame;
  append_varint(frame, message.size());
  append(frame, message);
  return frame;
}

inline std::optional<std::uint64_t> read_long_varint(ByteView& input) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < std::min(input.size(), varint_bytes_max); ++i) {
    value |= std::uint64_t{input[i] & 0x7FU} << (7 * i);
    if (input[i] >= 0x80) continue;
    if (input[i] == 0 && i > 0) break;
    input = input.subspan(i + 1);
    return value;
  }
  return std::nullopt;
}

// Consumes one varint. Returns nothing, and leaves `input` alone, if it is cut short or malformed.
// Nearly all are one byte long, and for those a call would be most of the cost.
[[gnu::always_inline]] inline std::optional<std::uint64_t> read_varint(ByteView& input) {
  if (input.empty() || input.front() >= 0x80) return read_long_varint(input);
  const std::uint64_t value = input.front();
  input = input.subspan(1);
  return value;
}

}  // namespace dagferry
