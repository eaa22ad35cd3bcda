// Limits on what peers and files can make us hold or do. docs/reference/limits.md lists them for
// users.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dagferry::limits {

// Go peers refuse anything larger.
inline constexpr std::size_t message_bytes = 4 << 20;
// Leaves room in a message for the block's CID, twice, and the framing.
inline constexpr std::size_t block_bytes = message_bytes - (8 << 10);
// What an application may add to one message. Leaves room for a block of 2 MiB.
inline constexpr std::size_t extension_bytes = (2 << 20) - (64 << 10);
// As in go-car's index.
inline constexpr std::size_t cid_bytes = 2048;
// The UnixFS specification's limit on inlined blocks.
inline constexpr std::size_t identity_digest_bytes = 128;
// Shorter digests are too easy to collide.
inline constexpr std::size_t digest_bytes_min = 20;

// As in go-ipld-prime.
inline constexpr std::size_t value_nesting = 1024;
// A decoded item takes about 100 bytes of memory, however few it took on the wire.
inline constexpr std::size_t value_items = 1 << 19;

// Clauses in a selector, and clauses in force at once: unions can double at each recursion.
inline constexpr std::size_t selector_clauses = 4096;
// Clause evaluations within one block.
inline constexpr std::size_t selector_steps = 1 << 23;
// That a selector follows in one block. A block has room for 100,000 with SHA-256.
inline constexpr std::size_t selected_links = 1 << 17;
// What one walk may hold for links that it has met but not yet followed. The walks for one peer's
// requests share as much.
inline constexpr std::size_t walk_bytes = 256 << 20;
// The same for all peers' requests.
inline constexpr std::size_t all_walks_bytes = 4 * walk_bytes;
// Keeps a request that carries a cursor under 4 KiB.
inline constexpr std::size_t cursor_turns = 600;
// Loads in a row that bring nothing new. Only a peer that cannot skip repeats causes them.
inline constexpr std::uint64_t repeated_loads = 1 << 22;

// A data-transfer message. What the journal keeps of one is bounded more tightly, because a node
// holds thousands for peers that it does not know.
inline constexpr std::size_t channel_message_bytes = 128 << 10;
inline constexpr std::size_t channel_selector_bytes = 16 << 10;
inline constexpr std::size_t voucher_bytes = 8 << 10;

// Of one fetch. Each has a bit in a word.
inline constexpr std::size_t sources = 64;

// The others are only counted.
inline constexpr std::size_t missing_links_listed = 1000;

// The modes and dates of one tree, at about 35 bytes an entry, and the links to them that are known
// and not yet followed, at one for each folder of a level.
inline constexpr std::uint64_t attribute_bytes = 1 << 30;
inline constexpr std::size_t attribute_links = 1 << 21;

inline constexpr std::size_t car_header_bytes = 4 << 20;

}  // namespace dagferry::limits
