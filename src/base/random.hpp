#pragma once

#include "base/bytes.hpp"

namespace dagferry {

// Lets libsodium choose its fastest code. Call it before any other use of that library.
void start_sodium();

// Fills `out` from the system's secure generator.
void random_bytes(MutableBytes out);
// From the same generator, and from 1 to INT64_MAX.
std::int64_t random_number();

}  // namespace dagferry
