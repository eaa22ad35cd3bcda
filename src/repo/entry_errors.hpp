#pragma once

#include "base/os/file.hpp"

namespace dagferry::repo {

// Whether the failure concerns one entry alone, such as a name or a kind that the file system
// refuses, so that the other entries can go on.
bool concerns_only_entry(const FileError& error);

// For the setting of a mode or a time. It is no error if the file system has none, or if the entry
// is another user's.
Result<void> unless_unsupported(const FileResult<void>& set);

}  // namespace dagferry::repo
