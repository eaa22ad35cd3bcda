// The UnixFS message that a DAG-PB node carries as its data.
#pragma once

#include "ipld/dag_pb.hpp"

namespace dagferry::unixfs {

enum class Type : std::uint8_t { raw, directory, file, metadata, symlink, shard };

struct Timestamp {
  std::int64_t seconds = 0;
  std::uint32_t nanoseconds = 0;
};

struct Attributes {
  // POSIX permission bits.
  std::optional<std::uint32_t> mode;
  std::optional<Timestamp> mtime;

  [[nodiscard]] bool any() const { return mode || mtime; }
};

struct Data {
  Type type = Type::raw;
  // A file's bytes, a symlink's target or a shard's bit field. Points into the block.
  std::optional<ByteView> content;
  std::optional<std::uint64_t> file_size;
  std::vector<std::uint64_t> block_sizes;
  std::optional<std::uint64_t> hash_type;
  std::optional<std::uint64_t> fanout;
  Attributes attributes;

  [[nodiscard]] bool is_file() const { return type == Type::file || type == Type::raw; }
  [[nodiscard]] bool is_directory() const { return type == Type::directory || type == Type::shard; }
};

Result<Data> decode(const ipld::dag_pb::Node& node);
Bytes encode(const Data& data);

}  // namespace dagferry::unixfs
