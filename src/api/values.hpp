// The text forms of the admin API's parameters. The program's flags take the same ones.
#pragma once

#include "dagferry/transfer.hpp"

namespace dagferry::api {

// In the order of a transfer's life.
inline constexpr std::array all_statuses{TransferStatus::requested,
                                         TransferStatus::queued,
                                         TransferStatus::ongoing,
                                         TransferStatus::transfer_finished,
                                         TransferStatus::responder_completed,
                                         TransferStatus::finalizing,
                                         TransferStatus::responder_finalizing,
                                         TransferStatus::responder_finalizing_transfer_finished,
                                         TransferStatus::completing,
                                         TransferStatus::completed,
                                         TransferStatus::failing,
                                         TransferStatus::failed,
                                         TransferStatus::cancelling,
                                         TransferStatus::cancelled};
inline constexpr std::array all_conditions{Condition::moving, Condition::waiting,
                                           Condition::pausing, Condition::paused,
                                           Condition::stalled};

// "200ms", "30s", "1.5h", "1h30m"
Result<std::chrono::milliseconds> parse_duration(std::string_view text);
Result<std::uint32_t> parse_count(std::string_view text);
// One of `names`, in any case, as it is written there. `what` is for the error.
Result<std::string> parse_choice(std::string_view text, std::string_view what,
                                 const std::vector<std::string_view>& names);
Result<Protocol> parse_protocol(std::string_view text);
Result<Scope> parse_scope(std::string_view text);
Result<TransferStatus> parse_status(std::string_view text);
Result<Condition> parse_condition(std::string_view text);
// "0:1023", "4096:*", "-100:"
Result<ByteRange> parse_byte_range(std::string_view text);

// "; did you mean 'x'?" if one of the names is close to the word, and otherwise nothing.
std::string suggest(std::string_view word, const std::vector<std::string_view>& names);

}  // namespace dagferry::api
