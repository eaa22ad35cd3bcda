#pragma once

#include "base/bytes.hpp"

namespace dagferry {

// Fills `out` from the system's secure generator.
void random_bytes(MutableBytes out);

}  // namespace dagferry
