// A transfer of the journal, as text.
#pragma once

#include <string>

#include "dagferry/channel.hpp"

namespace dagferry::app {

// Of fixed widths, so that rows can be printed as they come.
std::string transfer_table_head();
std::string transfer_table_row(const TransferInfo& transfer, Time now);
// Several lines: what it is, what it waits on, what happens next, and its timeline.
std::string transfer_in_full(const TransferInfo& transfer, Time now);

}  // namespace dagferry::app
