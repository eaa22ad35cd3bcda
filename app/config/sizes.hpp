#pragma once

#include "dagferry/error.hpp"

namespace dagferry::app {

// "1024", "10MiB", "1.5MB"
Result<std::uint64_t> parse_size(std::string_view text);
// Bytes a second: "10MiB", "10MiB/s", or "0" or "none" for no limit.
Result<std::uint64_t> parse_rate(std::string_view text);

}  // namespace dagferry::app
