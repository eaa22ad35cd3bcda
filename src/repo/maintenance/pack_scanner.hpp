#pragma once

#include <functional>

#include "base/os/file.hpp"
#include "car/reader.hpp"

namespace dagferry::repo {

using OnSection = std::function<Result<void>(const car::Section&)>;

// Finds every sound block in a pack without the index's help. After damage it searches on, a byte
// at a time, for a section that matches its hash. Returns how many bytes belong to no block.
Result<std::uint64_t> scan_pack(const File& pack, const OnSection& on_section);

}  // namespace dagferry::repo
