// SHA-256 of one message, or of several side by side. A single hash is a chain of steps that leaves
// most of a processor idle, so several at once are two to seven times as fast.
#pragma once

#include "ipld/sha256_kernels.hpp"

namespace dagferry::ipld {

using Sha256 = std::array<std::uint8_t, 32>;

Sha256 sha256(ByteView message);

// In the messages' order. They may have any lengths.
std::vector<Sha256> sha256_each(std::span<const ByteView> messages,
                                std::span<const Sha256Kernel> kernels = best_sha256_kernels());

// How many large blocks are worth gathering for one call on this processor: 1, 2 or 8. More would
// be faster still, but each takes a mebibyte.
std::size_t large_blocks_per_hashing();

}  // namespace dagferry::ipld
