#include "unixfs/profile.hpp"

#include "ipld/block.hpp"

namespace dagferry::unixfs {
namespace {

// A chunk has 24 KiB on average, and an edit costs about one and a half. Only the bytes past the
// minimum, a third of all, go through the rolling hash.
constexpr std::size_t chunk_bytes_min = 16 << 10;
constexpr std::uint64_t chunk_ends_below = 1ULL << (64U - 13U);
// Each step shifts the hash by one bit, so this many bytes decide it.
constexpr std::size_t gear_window_bytes = 64;

// A node has 31 links on average, in about 1.5 KiB.
constexpr std::size_t node_links_min = 16;
constexpr unsigned node_ends_one_in = 16;

using GearTable = std::array<std::uint64_t, 256>;

GearTable make_gear_table() {
  GearTable table{};
  std::uint8_t byte = 0;
  for (std::uint64_t& entry : table) {
    entry = read_big_endian_word(ipld::sha256({&byte, 1}));
    ++byte;
  }
  return table;
}

// FastCDC's gear hash and minimum, without its two masks. Zero if no chunk ends within `bytes`.
std::size_t find_chunk_end(ByteView bytes) {
  if (bytes.size() < chunk_bytes_min) return 0;
  static const GearTable table = make_gear_table();
  const std::span<const std::uint64_t, 256> gear = table;
  std::uint64_t hash = 0;
  std::size_t at = chunk_bytes_min - gear_window_bytes;
  for (; at < chunk_bytes_min - 1; ++at) hash = (hash << 1U) + gear[bytes[at]];
#pragma GCC unroll 8
  for (; at < bytes.size(); ++at) {
    hash = (hash << 1U) + gear[bytes[at]];
    if (hash < chunk_ends_below) [[unlikely]]
      return at + 1;
  }
  return 0;
}

}  // namespace

std::size_t first_chunk_size(const Profile& profile, ByteView bytes, bool reach_end) {
  const ByteView most = take(bytes, profile.chunk_bytes);
  // No chunk ends within zeros, and comparing them is quicker than hashing them.
  if (profile.is_content_defined && !is_all_zeros(most)) {
    if (const std::size_t size = find_chunk_end(most); size > 0) return size;
  }
  return reach_end || most.size() == profile.chunk_bytes ? most.size() : 0;
}

bool is_node_full(const Profile& profile, std::size_t links, const Cid& last) {
  return links == profile.file_links_max ||
         (profile.is_content_defined && links >= node_links_min &&
          last.digest().back() % node_ends_one_in == 0);
}

}  // namespace dagferry::unixfs
