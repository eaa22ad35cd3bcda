// The ways of turning files into blocks. docs/reference/profiles.md specifies them.
#pragma once

#include "ipld/cid.hpp"

namespace dagferry::unixfs {

struct Profile {
  std::string_view name;
  std::uint64_t cid_version;
  // Of a content-defined profile, these two are upper bounds.
  std::size_t chunk_bytes;
  std::size_t file_links_max;
  bool raw_leaves;
  // Whether a directory's size is that of its block, or of its names and CIDs alone.
  bool measures_directory_block;
  // A larger directory is sharded.
  std::size_t directory_bytes_max = 256 << 10;
  // The content says where chunks and inner nodes end, so an insertion moves no later boundary.
  bool is_content_defined = false;
};

inline constexpr Profile profile_v1{"unixfs-v1-2025", 1, 1 << 20, 1024, true, true};
inline constexpr Profile profile_v0{"unixfs-v0-2015", 0, 256 << 10, 174, false, false};
inline constexpr Profile profile_sync{"sync", 1, 128 << 10, 128, true, true, 32 << 10, true};

// The size of the chunk that `bytes` start with. Zero if that depends on bytes that are yet to
// come, which it never does if they have the profile's `chunk_bytes` or reach the file's end.
std::size_t first_chunk_size(const Profile& profile, ByteView bytes, bool reach_end);

// Whether an inner node of a file takes no more links after these, of which `last` is the last.
bool is_node_full(const Profile& profile, std::size_t links, const Cid& last);

}  // namespace dagferry::unixfs
