#pragma once

#include "base/bytes.hpp"

namespace dagferry {

// Lets libsodium choose its fastest code. Call it before any other use of that library.
void start_sodium();

// Fills `out` from the system's secure generator.
void random_bytes(MutableBytes out);

}  // namespace dagferry
