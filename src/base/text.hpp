#pragma once

#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "base/time.hpp"

namespace dagferry {

// Makes a name or a peer's text safe for a terminal: backslashes, control characters and bytes
// that are not UTF-8 become C escapes, which `printf %b` turns back.
std::string escape(std::string_view text);
// The same, in single quotes.
std::string quote(std::string_view text);

// Without the spaces and line ends that come along with pasted text.
std::string_view trim(std::string_view text);

// The pieces between any of the separators, without empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
// Of ASCII letters.
std::string lower_case(std::string_view text);
// A percent sign that starts no escape stands for itself.
std::string percent_decode(std::string_view text);
// Quotes a word for a POSIX shell, if it needs that.
std::string shell_word(std::string_view word);
// "; did you mean 'x'?" if one of the names is close to the word, and otherwise nothing.
std::string suggest(std::string_view word, const std::vector<std::string_view>& names);
// "1 block", "2 blocks"
std::string count_of(std::uint64_t count, std::string_view noun);

bool is_utf8(std::string_view text);
std::string to_hex(ByteView bytes);

// "1.5 MiB"
std::string format_size(std::uint64_t bytes);
// "250 ms", "42 s", "3 min 5 s", "1 h"
std::string format_duration(Duration duration);

}  // namespace dagferry
