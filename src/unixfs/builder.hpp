// Builds UnixFS DAGs block by block.
#pragma once

#include <functional>

#include "ipld/block.hpp"
#include "unixfs/node.hpp"
#include "unixfs/profile.hpp"
#include "unixfs/shard_memo.hpp"

namespace dagferry::unixfs {

// A finished DAG, as its parent's link describes it.
struct Built {
  Cid cid;
  std::uint64_t total_size = 0;
};

struct Entry {
  std::string name;
  Built target;
};

// Takes each block, children first. `file_offset` is set if the block is that range of the file.
using BlockConsumer =
    std::function<Result<void>(const ipld::Block&, std::optional<std::uint64_t> file_offset)>;

// A chunk as its block.
struct Leaf {
  ipld::Block block;
  std::size_t file_bytes;
};

// Both are safe on any thread. Attributes are for a file's only chunk.
Result<Leaf> make_leaf(const Profile& profile, const SharedBytes& chunk,
                       const Attributes& attributes = {});
// Faster than one by one.
Result<std::vector<Leaf>> make_leaves(const Profile& profile, std::span<const SharedBytes> chunks);

// Appends the whole chunks that `bytes` start with, and returns their size.
std::size_t cut_chunks(const Profile& profile, const SharedBytes& bytes, bool reach_end,
                       std::vector<SharedBytes>& chunks);

// The balanced layout, in which all leaves are equally deep. It holds one open node for each level.
// Of a run of equal leaves, the consumer gets only the first.
class FileBuilder {
 public:
  FileBuilder(const Profile& profile, Attributes attributes, BlockConsumer consume)
      : profile_(profile), attributes_(attributes), consume_(std::move(consume)) {}

  // Adds the whole chunks that `bytes` start with, and returns their size.
  Result<std::size_t> add_chunks(const SharedBytes& bytes, bool reach_end);
  // Instead, for all the chunks of a file, unless its only leaf is to carry attributes.
  Result<void> add_leaf(const Leaf& leaf);
  Result<Built> finish() &&;

 private:
  struct Part {
    Built dag;
    std::uint64_t file_bytes;
  };

  Result<Part> place(const Leaf& leaf);
  Result<Part> build_parent(std::size_t level, const Attributes& attributes);
  Result<void> add_part(std::size_t level, Part part);

  Profile profile_;
  Attributes attributes_;
  BlockConsumer consume_;
  // Held back, because a file's only chunk is also its root.
  std::optional<SharedBytes> last_chunk_;
  Cid last_leaf_;
  std::uint64_t offset_ = 0;
  std::vector<std::vector<Part>> levels_;
};

// Shards the directory if it is larger than the profile allows.
Result<Built> build_directory(const Profile& profile, std::vector<Entry> entries,
                              const Attributes& attributes, const BlockConsumer& consume);

struct HashedEntry {
  std::uint64_t hash;
  const Entry* entry;
};

// `entries` are sorted by hash, and agree in its first `used_bits`. An inner shard that `memo` has
// is not built again.
Result<Built> build_shard(const Profile& profile, std::span<const HashedEntry> entries,
                          unsigned used_bits, const Attributes& attributes,
                          const BlockConsumer& consume, ShardMemo<Built>* memo = nullptr);

Result<Built> build_symlink(const Profile& profile, std::string_view target,
                            const Attributes& attributes, const BlockConsumer& consume);

}  // namespace dagferry::unixfs
