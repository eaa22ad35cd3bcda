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

bool is_utf8(std::string_view text);
std::string to_hex(ByteView bytes);

// "1.5 MiB"
std::string format_size(std::uint64_t bytes);
// "250 ms", "42 s", "3 min 5 s", "1 h"
std::string format_duration(Duration duration);

}  // namespace dagferry
