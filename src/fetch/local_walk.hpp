#pragma once

#include "dagferry/progress.hpp"
#include "fetch/checkpoint.hpp"
#include "ipld/selector_syntax.hpp"
#include "storage/destination.hpp"

namespace dagferry::fetch {

// What a transfer is to fetch.
struct Wanted {
  Cid root;
  ipld::Query query;
  // The path that the query follows first, if it was made from one.
  std::vector<std::string> path;
  // Leads to the starting point, if the walk is not to start at the root.
  ipld::Guide start;
  // Leaves out parts of what the query selects.
  std::shared_ptr<const ipld::LinkFilter> filter;
};

// The size that a block claims for itself and all under it.
std::optional<std::uint64_t> claimed_size(const Cid& cid, const storage::Found& block);

// Our own walk of what is wanted, which alone decides what is complete. It feeds the destination,
// and keeps the counts. It does not care where blocks come from.
//
// A continued transfer walks from its checkpoint first, so that new data flows at once. If the
// output before the checkpoint may have gaps or changes, a walk from the root follows. So does one
// after a walk that only planned.
class LocalWalk {
 public:
  LocalWalk(Wanted wanted, std::unique_ptr<storage::Destination> destination)
      : wanted_(std::move(wanted)), destination_(std::move(destination)) {}

  Result<void> open();
  // The block needed next, past any repeats that the destination does not want. Null at the end of
  // a walk: then call next_walk().
  Result<const ipld::Step*> step();
  // The step's block, if it is here.
  Result<std::optional<storage::Found>> find_here(std::string& why_absent);
  // Both answer the step. `fresh` is set if the block has just arrived.
  Result<void> supply(const storage::Found& found, const ipld::Block* fresh);
  Result<void> skip_missing(std::string reason, ErrorCode code);
  // Starts the walk from the root if one is due. Otherwise finishes the output and returns false.
  Result<bool> next_walk();
  // Gives up on the checkpoint, because a block on the way to it is gone.
  Result<void> restart();
  // The source cannot leave out leaves. Returns whether a walk that writes has begun instead.
  Result<bool> give_up_planning();

  Result<void> save();
  // Comes last. `error` is what ended the transfer early, if anything did.
  Outcome close(std::optional<Error> error);

  [[nodiscard]] const Wanted& wanted() const { return wanted_; }
  [[nodiscard]] const ipld::Walker& walker() const { return *walker_; }
  [[nodiscard]] storage::Destination& destination() { return *destination_; }
  [[nodiscard]] bool is_resumed() const { return resumed_; }
  [[nodiscard]] const Cid& earlier_attributes() const { return earlier_attributes_; }
  // Most of what this walk needs should be here already.
  [[nodiscard]] bool expects_holes() const { return expects_holes_; }
  // This walk was found to lead through an earlier version, in this run or the one before.
  [[nodiscard]] bool has_overlap() const { return has_overlap_; }
  void note_overlap() { has_overlap_ = true; }
  // Of the blocks that this walk found here.
  [[nodiscard]] std::uint64_t held_bytes() const { return held_bytes_; }
  [[nodiscard]] Progress progress() const;

 private:
  Result<void> begin(const Checkpoint* from);
  Result<bool> is_first(const ipld::Step& step);
  void note_total(const ipld::Step& step, const storage::Found& found);
  Result<void> guard(Result<void> walked);
  void update_checkpoint();

  Wanted wanted_;
  std::unique_ptr<storage::Destination> destination_;
  std::unique_ptr<ipld::SeenSet> seen_;
  storage::WalkSink* sink_ = nullptr;
  std::unique_ptr<ipld::Walker> walker_;
  bool opened_ = false;
  bool is_incremental_ = false;
  bool resumed_ = false;
  bool expects_holes_ = false;
  bool has_old_version_ = false;
  bool has_overlap_ = false;
  bool needs_check_ = false;
  bool walker_failed_ = false;
  bool finished_ = false;
  Bytes checkpoint_;
  Cid earlier_attributes_;

  std::uint64_t blocks_ = 0;
  std::uint64_t held_bytes_ = 0;
  Missing missing_;
  std::optional<std::uint64_t> total_bytes_;
  bool target_reached_ = false;
  // What earlier walks had reached, so that progress never goes down.
  std::uint64_t blocks_before_ = 0;
  std::uint64_t bytes_before_ = 0;
};

}  // namespace dagferry::fetch
