#pragma once

#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "base/time.hpp"
#include "dagferry/text.hpp"

namespace dagferry {

// Without the spaces and line ends that come along with pasted text.
std::string_view trim(std::string_view text);

// The pieces between any of the separators, without empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
// A text file as UTF-8, without its byte order mark, which may also say that it is UTF-16.
std::string to_utf8(std::string_view file);

// Whether it can name an entry of a folder, and nothing outside that.
bool is_file_name(std::string_view name);

// Of ASCII letters.
std::string lower_case(std::string_view text);
// Escapes every byte but letters, digits and `kept`.
std::string percent_encode(std::string_view text, std::string_view kept);
// A percent sign that starts no escape stands for itself.
std::string percent_decode(std::string_view text);
std::string to_hex(ByteView bytes);

}  // namespace dagferry
