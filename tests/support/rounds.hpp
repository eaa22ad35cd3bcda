#pragma once

#include <cstdint>
#include <cstdlib>

namespace dagferry::test {

// For the number of seeds in a random test, and for what they must add up to.
inline std::uint64_t rounds(std::uint64_t usual) {
  return ::secure_getenv("DAGFERRY_FEWER_ROUNDS") != nullptr ? usual / 10 : usual;
}

}  // namespace dagferry::test
