// Gives a destination one writer at a time, whatever process or repo that belongs to. A writer
// holds a lock on one byte of the destination's parent folder, so nothing is left on the disk, and
// a crash releases it.
#pragma once

#include "base/os/file_system.hpp"

namespace dagferry::repo {

// The lock lasts as long as the file is open. Fails with `exists` if another transfer is writing
// the path, or a folder above it.
Result<File> lock_destination(FileSystem& file_system, const std::string& path);

// Fails in the same way if another transfer's destination is an entry of this folder.
Result<void> check_no_writer_in(FileSystem& file_system, const std::string& folder);

std::unexpected<Error> fail_other_writer(const std::string& path);

}  // namespace dagferry::repo
