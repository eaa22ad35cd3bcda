#pragma once

#include "base/bytes.hpp"
#include "storage/journal.hpp"

namespace dagferry::datatransfer {

// Migrates the body of a journal's row from format 1, which kept tokens in the clear.
Bytes replace_stored_tokens(const storage::JournalRow& row, const std::string& self);

}  // namespace dagferry::datatransfer
