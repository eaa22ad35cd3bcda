#include "base/random.hpp"

#include <sodium.h>

#include "base/result.hpp"

namespace dagferry {

void random_bytes(MutableBytes out) {
  static const bool ready = sodium_init() >= 0;
  ensure(ready, "libsodium starts");
  randombytes_buf(out.data(), out.size());
}

}  // namespace dagferry
