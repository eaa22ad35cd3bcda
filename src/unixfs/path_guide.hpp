#pragma once

#include "ipld/walker.hpp"

namespace dagferry::unixfs {

// Leads a walk along a path of entry names, map keys and list positions, through sharded
// directories too, and then to the chunk that holds `offset`, unless that is zero. The root
// needs no guide, and gets an empty one.
ipld::Guide guide_to(std::string path, std::uint64_t offset);

}  // namespace dagferry::unixfs
