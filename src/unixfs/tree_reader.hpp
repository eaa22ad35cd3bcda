#pragma once

#include <unordered_map>

#include "storage/destination.hpp"
#include "unixfs/expansion_guard.hpp"
#include "unixfs/node.hpp"

namespace dagferry::unixfs {

// Is told of a tree's entries, depth first. The top entry's name is empty; every other name is
// one safe path component, unique in its directory.
class TreeHandler {
 public:
  virtual ~TreeHandler() = default;

  // Comes before the top entry, if the walk starts there. The DAG claims to have this many bytes.
  virtual Result<void> expect_bytes(std::uint64_t /*claimed*/) { return {}; }
  // The current directory links to this entry, or for an empty name to this inner shard. Returns
  // whether the walk is to leave it out.
  virtual Result<bool> passes_over(std::string_view /*name*/, const Cid& /*cid*/) { return false; }
  // The size of this file of the current directory, if it is there with this content already.
  virtual std::optional<std::uint64_t> size_if_right(std::string_view /*name*/,
                                                     const Cid& /*content*/) {
    return std::nullopt;
  }
  // The same for the file that has begun, which then needs none of its leaves.
  [[nodiscard]] virtual bool is_file_right() const { return false; }
  virtual Result<void> begin_directory(std::string_view name, const Attributes& attributes) = 0;
  // `whole` is false if a block under it was missing.
  virtual Result<void> end_directory(bool whole) = 0;
  virtual Result<void> symlink(std::string_view name, std::string_view target,
                               const Attributes& attributes) = 0;
  // `content` is the file's root, or empty if only a range of the file follows.
  virtual Result<void> begin_file(std::string_view name, const Cid& content, std::uint64_t size,
                                  const Attributes& attributes) = 0;
  // The visit's whole block stands at `offset`. Its bytes may not have been read.
  virtual Result<void> file_block(std::uint64_t offset, const storage::Visit& visit) = 0;
  virtual Result<void> file_bytes(std::uint64_t offset, ByteView bytes) = 0;
  // A run of zeros. `block` is set if the run is one raw block that the walk has loaded.
  virtual Result<void> file_zeros(std::uint64_t offset, std::uint64_t size,
                                  const storage::Visit* block) = 0;
  virtual Result<void> end_file(bool whole) = 0;
};

// What a walk under a path selector is after.
struct Target {
  // The path's length.
  std::size_t path_segments = 0;
  // Only this part of a file.
  std::optional<ipld::Selector::Subset> bytes;
  // The flag that lifts the limits of ExpansionGuard, for its error. Empty if they are lifted.
  std::string_view expansion_flag;
};

// Reads the blocks of a walk as a tree of files, and checks that they form a valid and safe one.
// Blocks that do not go to the handler whole are kept in the store.
class TreeReader final : public storage::WalkSink {
 public:
  // The references must outlive the reader.
  TreeReader(Target target, TreeHandler& handler, storage::BlockKeeper& store, ipld::SeenSet& seen)
      : target_(target),
        handler_(&handler),
        store_(&store),
        seen_(&seen),
        guard_(target.expansion_flag) {}

  Result<bool> passes_over(const ipld::Step& step) override;
  std::optional<std::uint64_t> size_in_place(const ipld::Step& step) override;
  Result<bool> on_repeat(const ipld::Step& step) override;
  [[nodiscard]] bool needs_ancestors() const override { return true; }
  Result<void> on_block(const storage::Visit& visit) override;
  Result<void> on_gap(const ipld::Step& step) override;
  Result<void> on_leave(std::size_t depth) override;
  Result<void> finish() override;

  [[nodiscard]] bool had_gap() const { return had_gap_; }
  // Whether the directory of the entry that the handler is being told of has this name too. Of a
  // sharded directory, only the shards so far count.
  Result<bool> has_sibling(std::string_view name);

 private:
  // A block whose children are being walked.
  struct Open {
    std::size_t depth = 0;
    // False for a file's inner nodes and a directory's inner shards.
    bool is_entry = false;
    bool is_file = false;
    bool whole = true;
    // The places at which the block is known to occur, or zero if it was met before.
    std::uint64_t copies = 1;
    // For each link, how many of the block's links have its CID. Empty if they all differ.
    std::vector<std::uint32_t> link_counts;
    // Of a part of a file: its CID, as long as it has had only zeros.
    Cid only_zeros;
    // Of a directory: each link's name, which is empty for an inner shard.
    std::vector<std::string> names;
    std::uint64_t directory_serial = 0;
    // Of a file: where each child starts, and then where the last one ends.
    std::vector<std::uint64_t> offsets;
    std::uint64_t start = 0;
  };

  // A block, decoded as far as we need it.
  struct Parsed;

  Result<void> read_entry(std::string_view name, const storage::Visit& visit, const Parsed& block);
  Result<void> read_file(std::string_view name, const storage::Visit& visit, const Parsed& block,
                         Open open);
  Result<void> read_directory(const Parsed& block, std::uint64_t serial, Open open);
  Result<void> read_file_part(const storage::Visit& visit, const Parsed& block, std::uint64_t start,
                              Open open);
  Result<void> write_content(const storage::Visit& visit, const Parsed& block, std::uint64_t start);
  Result<Open> count(const storage::Visit& visit, const Parsed& block, bool is_entry);
  Result<void> claim_name(const Open& directory, const std::string& name);
  Result<void> close(const Open& open);
  Result<void> keep(const storage::Visit& visit);

  Target target_;
  TreeHandler* handler_;
  storage::BlockKeeper* store_;
  ipld::SeenSet* seen_;
  ExpansionGuard guard_;
  std::vector<Open> open_;
  // The sizes of the current file's subtrees that hold only zeros, which need not be walked again.
  std::unordered_map<Cid, std::uint64_t> zero_subtrees_;
  std::uint64_t parent_serial_ = 0;
  bool reached_ = false;
  bool had_gap_ = false;
  std::uint64_t directories_ = 0;
  // The part of the current file that is wanted, and how much of it has yet to come.
  ipld::Match window_;
  std::uint64_t window_left_ = 0;
};

}  // namespace dagferry::unixfs
