// Names, sizes and times as dagferry's own messages write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace dagferry {

// Makes a name or a peer's text safe for a terminal: backslashes, control characters, invisible
// marks, tall stacks of accents and bytes that are not UTF-8 become C escapes, which `printf %b`
// turns back.
std::string escape(std::string_view text);
// The same, in single quotes.
std::string quote(std::string_view text);
// Quotes a word for a POSIX shell, if it needs that.
std::string shell_word(std::string_view word);
// Names in a DAG are raw bytes, so they may fail this.
bool is_utf8(std::string_view text);

// "1 block", "2 blocks"
std::string count_of(std::uint64_t count, std::string_view noun);
// "1.5 MiB"
std::string format_size(std::uint64_t bytes);
// "250 ms", "42 s", "3 min 5 s", "1 h"
std::string format_duration(std::chrono::nanoseconds duration);

}  // namespace dagferry
