// Values as people write them: in flags, in the configuration and in the admin API.
#pragma once

#include "dagferry/transfer.hpp"

namespace dagferry {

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
// "1024", "10MiB", "1.5MB"
Result<std::uint64_t> parse_size(std::string_view text);
// Bytes a second: "10MiB", "10MiB/s", or "0" or "none" for no limit.
Result<std::uint64_t> parse_rate(std::string_view text);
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

}  // namespace dagferry
