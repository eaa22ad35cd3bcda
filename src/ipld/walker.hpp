#pragma once

#include <functional>

#include "ipld/cursor.hpp"
#include "ipld/expansion.hpp"

namespace dagferry::ipld {

// The load that a walk is waiting for.
struct Step : Edge {
  // Blocks between the root and this one; 0 for the root.
  std::size_t depth = 0;
  // Data-model path segments from the root to this block.
  std::size_t path_segments = 0;
  // Set if the walk has already finished this block under the same selector or task.
  std::optional<Extent> repeat;
  // The block lies on the way to the starting point. It is not counted.
  bool replayed = false;
};

// A link that a walk has met and has yet to follow.
struct OpenLink {
  Edge edge;
  // From the root, unless they are unknown or too many.
  std::optional<std::vector<std::uint32_t>> link_indexes;
};

struct WalkOptions {
  // Finds repeated subtrees, if set. It must outlive the walker.
  SeenSet* seen = nullptr;
  // Go gives up on a file or a sharded directory at its first missing block. A walk that no peer
  // has to mirror can go on instead.
  bool past_gaps = false;
  // The caller passes over the steps that it excludes.
  std::shared_ptr<const LinkFilter> filter;
  // Also finds the repeated parts of a file or a sharded directory that is read through a view.
  // A GraphSync response lists those in full.
  bool repeats_in_views = false;
};

// Leads a walk to its starting point. Given a block on the way and the links that the walk takes
// from it, it chooses one, or none if the block itself is the starting point.
struct Turn {
  std::size_t edge;
  // The chosen link is the starting point.
  bool arrives;
};
using Guide =
    std::function<Result<std::optional<Turn>>(const Step&, ByteView block, std::span<const Edge>)>;

// Walks a DAG under a selector, loading blocks in go-ipld-prime's order. It does no input or
// output: ask step() which block it needs, then answer with supply(), skip_missing() or
// skip_repeat(). After an error it must not be used.
//
// It keeps only the links that it has yet to follow, not the blocks that held them, so a long
// chain costs some tens of bytes a level.
class Walker {
 public:
  // `views` must outlive the walker.
  Walker(Cid root, SelectorPtr selector, const Views& views, WalkOptions options = {});

  // Either must come before the first load. The walk then loads only the blocks on the way to the
  // position, and goes on from there. supply() fails with `invalid_argument` if there is no such
  // position.
  void start_at(const Cursor& cursor);
  void start_at(Guide guide);

  // Null once the walk has ended.
  [[nodiscard]] const Step* step() const { return done_ ? nullptr : &step_; }

  // `block` may be left empty unless needs_block(*step()).
  Result<void> supply(ByteView block, std::size_t size);
  Result<void> supply(ByteView block) { return supply(block, block.size()); }
  // Fails with `not_found` where Go cannot go on without the block.
  Result<void> skip_missing();
  // Passes over the step's whole subtree.
  Result<void> skip_repeat();

  // What was covered before the current step.
  [[nodiscard]] const Extent& covered() const { return covered_; }
  // The longest data-model path to a node visited, or a link tried, so far.
  [[nodiscard]] std::size_t reach() const { return reach_; }
  [[nodiscard]] std::uint64_t selector_steps() const { return selector_steps_; }
  // Of the links that it has yet to follow, and of the way to them.
  [[nodiscard]] std::size_t memory() const {
    return pending_bytes_ + (levels_.size() * sizeof(Level));
  }
  // The current step's path, for people: entry names and map keys.
  [[nodiscard]] std::string path() const;
  // Not while the step is replayed.
  [[nodiscard]] Cursor cursor() const;
  // The current step's link and those that follow it outside its subtree, as long as their whole
  // DAG is wanted.
  [[nodiscard]] std::vector<Cid> upcoming_links(std::size_t count_max) const;
  // The current step's link and those that follow it outside its subtree, whatever is wanted of
  // them.
  [[nodiscard]] std::vector<OpenLink> open_links(std::size_t count_max,
                                                 std::size_t depth_max) const;
  // False once the way from the root is unknown, or too long to replay or to send.
  [[nodiscard]] bool has_short_path() const;

 private:
  // A block whose subtree is being walked.
  struct Level {
    SeenKey key;
    Extent covered_before;
    std::uint32_t path_size = 0;
    std::uint32_t path_segments = 0;
    std::uint32_t edges_taken = 0;
    std::uint32_t edges_left = 0;
    bool remember = false;
    bool inside_file_read = false;
  };

  Result<std::size_t> follow_guide(ByteView block, const Expansion& expansion);
  void descend(std::vector<Edge> edges, std::size_t passed, Level level);
  Result<void> advance();
  Result<void> leave_level();
  Edge take_edge(Level& level);
  void abandon_file_read();
  void prepare_step(Edge edge);

  const Views* views_;
  WalkOptions options_;
  Guide guide_;
  bool rootless_ = false;
  Step step_;
  // Set if the step may repeat.
  std::optional<SeenKey> step_key_;
  bool done_ = false;
  std::vector<Level> levels_;
  // The next to follow is last.
  std::vector<Edge> pending_;
  std::size_t pending_bytes_ = 0;
  std::string path_;
  Extent covered_;
  std::size_t reach_ = 0;
  std::uint64_t selector_steps_ = 0;
};

}  // namespace dagferry::ipld
