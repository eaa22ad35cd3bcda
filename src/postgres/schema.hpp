#pragma once

#include "postgres/pool.hpp"

namespace dagferry::postgres {

// Makes the tables on first use, and migrates those of an older format. A newer one is refused
// untouched.
Result<void> prepare_schema(Pool& pool);

}  // namespace dagferry::postgres
