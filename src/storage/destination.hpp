// Where a transfer's blocks end up. Each object serves one transfer, on one thread at a time, and
// may block.
#pragma once

#include "dagferry/progress.hpp"
#include "storage/block_source.hpp"

namespace dagferry::storage {

// One load of a walk, as its sink sees it.
struct Visit {
  const ipld::Step* step;
  Found found;
  // Set if the block has just arrived. The sink must then place it, or keep it in the store.
  const ipld::Block* fresh = nullptr;
  // The output does not have this CID yet.
  bool first = false;
};

// Turns one walk into output. Walking over output that already exists completes it.
class WalkSink {
 public:
  virtual ~WalkSink() = default;

  // Whether the output has all under this link already, so that the walk leaves it out.
  virtual Result<bool> passes_over(const ipld::Step& /*step*/) { return false; }
  // The block's size, if the output is known to have it in its place already. on_block() must then
  // follow, and needs no look at the store.
  virtual std::optional<std::uint64_t> size_in_place(const ipld::Step& /*step*/) {
    return std::nullopt;
  }
  // Meets a subtree that the walk has finished before, and says whether to walk it again.
  virtual Result<bool> on_repeat(const ipld::Step& /*step*/) { return false; }
  // Whether a walk can only be taken up again with all the blocks above its position.
  [[nodiscard]] virtual bool needs_ancestors() const { return false; }
  // Whether the part of the output that lies before a restored cursor has this block.
  virtual Result<bool> wrote_earlier(const Cid& /*cid*/) { return false; }
  virtual Result<void> on_block(const Visit& visit) = 0;
  virtual Result<void> on_gap(const ipld::Step& /*step*/) { return {}; }
  // The subtrees of all blocks at `depth` or deeper have ended.
  virtual Result<void> on_leave(std::size_t /*depth*/) { return {}; }
  // The transfer's last walk has ended, with or without gaps.
  virtual Result<void> finish() { return {}; }
};

// What an earlier run of the same transfer left behind.
struct Earlier {
  // As given to Destination::save(). Empty if the walk has to start at the root.
  Bytes checkpoint;
  // The output before the checkpoint is known to be as it was written.
  bool intact = false;
  // It reached the end of the walk, so whatever is absent now is a hole.
  bool walked_to_end = false;
  // As given to Destination::use_attributes().
  Cid attributes;
  // Another version is in the output's place, so many of the blocks may be here.
  bool has_old_version = false;
};

class Destination {
 public:
  virtual ~Destination() = default;

  // Comes first. Fails if something else is in the destination's place.
  virtual Result<Earlier> open() = 0;
  virtual BlockKeeper& store() = 0;
  // The store may hold blocks that did not come with this transfer. Asked right after open().
  [[nodiscard]] virtual bool may_hold_others() const { return false; }
  // The walk passes over most of the DAG, so nothing should search under the blocks that are held.
  [[nodiscard]] virtual bool is_incremental() const { return false; }
  // It has a use for the modes and dates that travel beside the DAG. Asked after open().
  [[nodiscard]] virtual bool wants_attributes() const { return false; }
  // Their DAG is now whole in store(). Comes before the walk's first block.
  virtual Result<void> use_attributes(const Cid& /*attribute_root*/) { return {}; }
  // An empty set that never forgets.
  virtual std::unique_ptr<ipld::SeenSet> make_set() = 0;
  // The sink for a walk from the root or from the checkpoint. It replaces any earlier one, and may
  // use `seen` until then.
  virtual Result<WalkSink*> begin_walk(bool from_checkpoint, ipld::SeenSet& seen) = 0;

  // The walk only works out what would be written. It can do without raw leaves, whose sizes it
  // takes from their links. This can begin at any block, and lasts until the walk's end.
  [[nodiscard]] virtual bool is_planning() const { return false; }
  // The source cannot leave out leaves. Returns whether the walk is to start again, and write.
  virtual Result<bool> give_up_planning() { return false; }
  // After a walk that was planning: whether one that writes is to follow.
  virtual Result<bool> accept_plan() { return false; }

  // Enough was written since the last save() to be worth one.
  [[nodiscard]] virtual bool save_is_due() const = 0;
  // Makes the blocks durable, and then the checkpoint.
  virtual Result<void> save(ByteView checkpoint) = 0;
  // However the transfer ended. Saves what it can.
  virtual Result<void> close(ByteView checkpoint, bool walked_to_end) = 0;
  // Follows a close() at the walk's end that succeeded.
  virtual Result<void> conclude(std::uint64_t /*bytes*/, bool /*complete*/) { return {}; }
  // Comes last, however the transfer ended. Fills in `skipped` and `changes`.
  virtual void report(Outcome& /*outcome*/) {}
};

}  // namespace dagferry::storage
