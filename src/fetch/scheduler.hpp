#pragma once

#include "fetch/local_walk.hpp"
#include "fetch/part_verifier.hpp"
#include "fetch/stream_verifier.hpp"

namespace dagferry::fetch {

// Chooses what to request, and of whom.
//
// One source is asked for one stream of the rest of the walk. If an earlier version may be here, a
// few blocks near the root are requested first, as probes. Where their links lead to data that we
// hold, we go on block by block, and elsewhere by whole subtrees. Such parts also fill the holes
// that a stream leaves, and share the work among several sources.
//
// A source on trial is asked for the block that the walk awaits, beside whoever else is, so that
// any number of silent ones cost no time.
class Scheduler {
 public:
  // The references must outlive it.
  Scheduler(LocalWalk& walk, const ActionQueue& actions) : walk_(&walk), actions_(&actions) {}

  // Also when a walk turns to planning. With `may_hold_others`, an earlier version may be here.
  void begin_walk(bool may_hold_others);
  // While the walk waits for a block that is not here, and no stream is open.
  bool chooses_stream();
  // Nothing while the source is not connected.
  Result<std::optional<StreamVerifier::Plan>> plan_stream();
  // Another source can take a share, so the open stream should give way to parts.
  [[nodiscard]] bool has_outgrown_stream(SourceId streaming) const;

  // How a stream ended, unless it finished.
  void on_stream_dropped();
  void on_start_ignored() { sends_cursors_ = false; }
  // The source left out a block that we had asked it to skip, and that we need after all.
  void on_skipped_too_much(std::uint64_t index);
  // The source left out a block that it had sent before, and that we can no longer read. Parts
  // follow, since another stream might leave it out again.
  void on_block_lost() { has_streamed_ = true; }
  // A stream's entry brought nothing new. False if the stream is no longer worth following.
  bool on_idle_entry();
  void on_progress() { idle_entries_ = fruitless_streams_ = 0; }

  // Requests parts. Returns when it has more to do without any input. `awaited` is the block that
  // the walk cannot go on without, if any.
  Instant dispatch(PartVerifier& parts, const Cid* awaited, Instant now);

 private:
  using Want = WantList::Want;
  // What is known of an earlier version.
  enum class Overlap : std::uint8_t { unknown, probing, some, none };

  // A source that was too slow gets only what no other has.
  struct Penalty {
    Instant until = Instant::min();
    std::uint8_t count = 0;
  };

  [[nodiscard]] std::size_t usable_sources() const;
  // The only usable source, if that can stream.
  [[nodiscard]] std::optional<SourceId> streaming_source() const;
  [[nodiscard]] bool can_stream_rest(const Capabilities& source) const;
  // For a walk whose place is too deep for a cursor: the links that it has yet to follow.
  [[nodiscard]] bool can_stream_links(const Capabilities& source) const;
  void guess_overlap();

  [[nodiscard]] bool has_use_for_probes() const;
  void probe();
  void search_and_try(const Want* awaited);
  [[nodiscard]] bool may_have(SourceId source, const Want& want) const;
  void share_out();
  void relieve_slow_source(Want& awaited);
  [[nodiscard]] std::optional<SourceId> choose_source(const Want& want, bool is_urgent) const;
  [[nodiscard]] bool takes_subtree(const WantList::Link& link, SourceId source) const;
  void request(Want& want, SourceId source, bool for_subtree);

  LocalWalk* walk_;
  const ActionQueue* actions_;

  // Of the current walk.
  Overlap overlap_ = Overlap::unknown;
  std::size_t probes_left_ = 0;
  bool prefers_stream_ = false;
  // A block lies too deep to be named by a path, which the source needs.
  bool needs_stream_ = false;
  bool has_streamed_ = false;
  std::size_t parts_requested_ = 0;

  bool sends_cursors_ = true;
  std::uint64_t skip_max_ = UINT64_MAX;
  std::uint64_t fruitless_streams_ = 0;
  std::uint64_t idle_entries_ = 0;
  std::uint64_t idle_entries_max_ = 1 << 16;
  std::vector<Penalty> penalties_;
  // What the search was last asked for.
  Cid sought_;

  // Of the current call to dispatch().
  PartVerifier* parts_ = nullptr;
  Instant now_;
  Instant wake_at_ = never;
};

}  // namespace dagferry::fetch
