// A transfer of the journal, as JSON and as text.
#pragma once

#include "cli/console.hpp"
#include "dagferry/channel.hpp"

namespace dagferry::cli {

Json transfer_as_json(const TransferInfo& transfer, bool with_history);

std::string transfer_table_head();
std::string transfer_table_row(const TransferInfo& transfer, Time now);
// Several lines: what it is, what it waits on, what happens next, and its timeline.
std::string transfer_in_full(const TransferInfo& transfer, Time now);

}  // namespace dagferry::cli
