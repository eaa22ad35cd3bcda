#include "base/random.hpp"

#include <sodium.h>

#include "base/result.hpp"

namespace dagferry {

void start_sodium() {
  static const bool ready = sodium_init() >= 0;
  ensure(ready, "libsodium starts");
}

void random_bytes(MutableBytes out) {
  start_sodium();
  if (!out.empty()) randombytes_buf(out.data(), out.size());
}

std::int64_t random_number() {
  std::array<std::uint8_t, 8> bytes{};
  random_bytes(bytes);
  return static_cast<std::int64_t>(read_big_endian_word(bytes) >> 1U | 1U);
}

}  // namespace dagferry
