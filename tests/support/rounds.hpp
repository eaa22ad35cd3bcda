#pragma once

#include <cstdint>
#include <cstdlib>
#include <ranges>
#include <string>

namespace dagferry::test {

// For the number of seeds in a random test, and for what they must add up to.
inline std::uint64_t rounds(std::uint64_t usual) {
  return ::secure_getenv("DAGFERRY_FEWER_ROUNDS") != nullptr ? usual / 10 : usual;
}

// Those that scripts/soak asks for, or else the first 200.
inline auto soak_seeds() {
  const auto number = [](const char* name, std::uint64_t otherwise) -> std::uint64_t {
    const char* text = ::secure_getenv(name);
    return text != nullptr ? std::stoull(text) : otherwise;
  };
  const std::uint64_t first = number("DAGFERRY_FIRST_SEED", 0);
  return std::views::iota(first, first + number("DAGFERRY_SEEDS", 200));
}

}  // namespace dagferry::test
