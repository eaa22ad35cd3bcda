#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace dagferry {

using Bytes = std::vector<std::uint8_t>;
using ByteView = std::span<const std::uint8_t>;
using MutableBytes = std::span<std::uint8_t>;

inline ByteView as_bytes(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}
inline std::string_view as_text(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline Bytes to_bytes(ByteView bytes) { return {bytes.begin(), bytes.end()}; }
inline bool equal(ByteView a, ByteView b) { return as_text(a) == as_text(b); }
inline bool is_all_zeros(ByteView bytes) {
  return bytes.empty() || (bytes[0] == 0 && equal(bytes.first(bytes.size() - 1), bytes.subspan(1)));
}

// Into the front of `to`. std::ranges::copy goes byte by byte between spans in g++ 12.
inline void copy_bytes(ByteView from, MutableBytes to) {
  if (!from.empty()) std::memcpy(to.first(from.size()).data(), from.data(), from.size());
}

void append(Bytes& out, ByteView bytes);
void append_big_endian(Bytes& out, std::uint64_t value, std::size_t width);

inline std::uint64_t read_big_endian(ByteView bytes) {
  std::uint64_t value = 0;
  for (const std::uint8_t byte : bytes) value = value << 8U | byte;
  return value;
}

// The same for eight bytes, in an instruction or two.
inline std::array<std::uint8_t, 8> big_endian_word(std::uint64_t value) {
  if constexpr (std::endian::native == std::endian::little) value = std::byteswap(value);
  return std::bit_cast<std::array<std::uint8_t, 8>>(value);
}
inline std::uint64_t read_big_endian_word(ByteView bytes) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.first<sizeof value>().data(), sizeof value);
  return std::bit_cast<std::uint64_t>(big_endian_word(value));
}

// Removes up to `count` bytes from the front of `input` and returns them.
inline ByteView take(ByteView& input, std::size_t count) {
  const ByteView front = input.first(std::min(count, input.size()));
  input = input.subspan(front.size());
  return front;
}

// Immutable bytes that share their owner, so that a block is never copied out of its message.
class SharedBytes {
 public:
  SharedBytes() = default;
  explicit SharedBytes(Bytes bytes);
  SharedBytes(std::shared_ptr<const void> owner, ByteView view)
      : owner_(std::move(owner)), view_(view) {}

  [[nodiscard]] ByteView view() const { return view_; }
  [[nodiscard]] std::size_t size() const { return view_.size(); }
  // `part` must lie within view().
  [[nodiscard]] SharedBytes share(ByteView part) const { return {owner_, part}; }
  void remove_prefix(std::size_t count) { view_ = view_.subspan(count); }

 private:
  std::shared_ptr<const void> owner_;
  ByteView view_;
};

// Uninitialised memory to fill and then share. Large buffers return to a pool, because fresh pages
// cost as much as the copy into them.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size);
  static SharedBytes copy_of(ByteView bytes);

  [[nodiscard]] MutableBytes span() { return {memory_.get(), size_}; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] SharedBytes freeze() &&;

 private:
  std::shared_ptr<std::uint8_t> memory_;
  std::size_t size_ = 0;
};

}  // namespace dagferry
