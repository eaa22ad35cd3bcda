#pragma once

#include "ipld/expansion.hpp"

namespace dagferry::unixfs {

// "unixfs" and "unixfs-preload", loading blocks in the order of go-unixfsnode.
const ipld::Views& views();

}  // namespace dagferry::unixfs
