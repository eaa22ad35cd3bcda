// Flag values as people write them.
#pragma once

#include "dagferry/transfer.hpp"

namespace dagferry::cli {

// "200ms", "30s", "1.5h", "1h30m"
Result<std::chrono::milliseconds> parse_duration(std::string_view text);
// "1024", "10MiB", "1.5MB"
Result<std::uint64_t> parse_size(std::string_view text);
Result<std::uint32_t> parse_count(std::string_view text);
// One of `names`, in any case, as it is written there. `what` is for the error.
Result<std::string> parse_choice(std::string_view text, std::string_view what,
                                 const std::vector<std::string_view>& names);
Result<Protocol> parse_protocol(std::string_view text);
Result<TransferStatus> parse_status(std::string_view text);
// "0:1023", "4096:*", "-100:"
Result<ByteRange> parse_byte_range(std::string_view text);

// Quotes a word for a POSIX shell, if it needs that.
std::string shell_word(std::string_view word);

}  // namespace dagferry::cli
