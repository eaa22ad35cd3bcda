// What Go's Bitswap does that a peer has to allow for.
#pragma once

#include <cstddef>

namespace dagferry::bitswap::go {

// Its server keeps 1,024 wants for each peer, and drops the rest without a word.
inline constexpr std::size_t wants_max = 1000;
// By default its server has eight workers, and each opens a stream for one message of up to 4 MiB.
inline constexpr std::size_t bytes_in_progress_max = 32 << 20;
// It answers a want-have for a block of this size with the block, which saves a round trip.
inline constexpr std::size_t small_block_bytes_max = 1024;

}  // namespace dagferry::bitswap::go
