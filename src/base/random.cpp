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
  randombytes_buf(out.data(), out.size());
}

}  // namespace dagferry
