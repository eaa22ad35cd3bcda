#pragma once

#include "ipld/destination.hpp"
#include "unixfs/node.hpp"

namespace dagferry::unixfs {

// Is told of a tree's entries, depth first. The top entry's name is empty; every other name is
// one safe path component, unique in its directory.
class TreeHandler {
 public:
  virtual ~TreeHandler() = default;

  virtual Result<void> begin_directory(std::string_view name) = 0;
  // `whole` is false if a block under it was missing.
  virtual Result<void> end_directory(const Attributes& attributes, bool whole) = 0;
  virtual Result<void> symlink(std::string_view name, std::string_view target,
                               const Attributes& attributes) = 0;
  // `content` is the file's root, or empty if only a range of the file follows.
  virtual Result<void> begin_file(std::string_view name, const Cid& content,
                                  std::uint64_t size) = 0;
  // The visit's whole block stands at `offset`. Its bytes may not have been read.
  virtual Result<void> file_block(std::uint64_t offset, const ipld::Visit& visit) = 0;
  virtual Result<void> file_bytes(std::uint64_t offset, ByteView bytes) = 0;
  virtual Result<void> end_file(const Attributes& attributes, bool whole) = 0;
};

// What a walk under a path selector is after.
struct Target {
  // The path's length.
  std::size_t path_segments = 0;
  // Only this part of a file.
  std::optional<ipld::Selector::Subset> bytes;
};

// Reads the blocks of a walk as a tree of files, and checks that they form a valid and safe one.
// Blocks that do not go to the handler whole are kept in the store.
class TreeReader final : public ipld::WalkSink {
 public:
  // The references must outlive the reader.
  TreeReader(Target target, TreeHandler& handler, ipld::BlockKeeper& store, ipld::SeenSet& seen)
      : target_(target), handler_(&handler), store_(&store), seen_(&seen) {}

  Result<bool> on_repeat(const ipld::Step& /*step*/) override { return true; }
  [[nodiscard]] bool needs_ancestors() const override { return true; }
  Result<void> on_block(const ipld::Visit& visit) override;
  Result<void> on_gap(const ipld::Step& step) override;
  Result<void> on_leave(std::size_t depth) override;
  Result<void> finish() override;

 private:
  // A block whose children are being walked.
  struct Open {
    std::size_t depth = 0;
    // False for a file's inner nodes and a directory's inner shards.
    bool is_entry = false;
    bool is_file = false;
    bool whole = true;
    Attributes attributes;
    // Of a directory: each link's name, which is empty for an inner shard.
    std::vector<std::string> names;
    std::uint64_t directory_serial = 0;
    // Of a file: where each child starts, and then where the last one ends.
    std::vector<std::uint64_t> offsets;
  };

  // A block, decoded as far as we need it.
  struct Parsed;

  Result<void> read_entry(std::string_view name, const ipld::Visit& visit, const Parsed& block);
  Result<void> read_directory(const Parsed& block, std::uint64_t serial, Open open);
  Result<void> read_file_part(const ipld::Visit& visit, const Parsed& block, std::uint64_t start,
                              Open open);
  Result<void> write_content(const ipld::Visit& visit, const Parsed& block, std::uint64_t start);
  Result<void> claim_name(const Open& directory, const std::string& name);
  Result<void> close(const Open& open);
  Result<void> keep(const ipld::Visit& visit);

  Target target_;
  TreeHandler* handler_;
  ipld::BlockKeeper* store_;
  ipld::SeenSet* seen_;
  std::vector<Open> open_;
  bool reached_ = false;
  bool had_gap_ = false;
  std::uint64_t directories_ = 0;
  // The part of the current file that is wanted, and how much of it has yet to come.
  ipld::Match window_;
  std::uint64_t window_left_ = 0;
};

}  // namespace dagferry::unixfs
