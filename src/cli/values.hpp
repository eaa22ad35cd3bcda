// Flag values as people write them.
#pragma once

#include "dagferry/transfer.hpp"

namespace dagferry::cli {

// "200ms", "30s", "1.5h", "1h30m"
Result<std::chrono::milliseconds> parse_duration(std::string_view text);
// "0:1023", "4096:*", "-100:"
Result<ByteRange> parse_byte_range(std::string_view text);

// Quotes a word for a POSIX shell, if it needs that.
std::string shell_word(std::string_view word);

}  // namespace dagferry::cli
