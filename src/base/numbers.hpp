#pragma once

#include <charconv>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace dagferry {

inline constexpr std::uint64_t count_max = std::numeric_limits<std::int64_t>::max();

// Sizes in a DAG are claims, and repeats multiply them, so sums stop at `count_max`.
inline std::uint64_t saturating_add(std::uint64_t a, std::uint64_t b) {
  return a >= count_max || b >= count_max - a ? count_max : a + b;
}

inline std::uint64_t saturating_multiply(std::uint64_t a, std::uint64_t b) {
  return b != 0 && a >= count_max / b ? count_max : a * b;
}

// The whole of `text` as a number, or nothing.
template <typename T>
std::optional<T> parse_number(std::string_view text, int base = 10) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace dagferry
