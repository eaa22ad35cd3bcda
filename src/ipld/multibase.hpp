#pragma once

#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "base/result.hpp"

// Every base of the multibase table except the emoji one. A base is named by its prefix.
namespace dagferry::multibase {

inline constexpr char base32 = 'b';
inline constexpr char base36 = 'k';
inline constexpr char base58 = 'z';
inline constexpr char base64 = 'm';

// With the prefix.
std::string encode(char base, ByteView bytes);
Result<Bytes> decode(std::string_view text);

// Without it.
std::string encode_bare(char base, ByteView bytes);
Result<Bytes> decode_bare(char base, std::string_view text);

}  // namespace dagferry::multibase
