#pragma once

#include "fetch/attribute_fetch.hpp"
#include "fetch/scheduler.hpp"

namespace dagferry::fetch {

// Feeds our own walk: from the store while it can, and otherwise from what the Scheduler requests.
// It runs on a worker, a slice at a time, and the Driver carries its requests and their answers.
//
// A verified block that our walk is waiting for goes straight to its place in the destination. One
// that a stream brings early goes to the store, where the walk finds it later.
//
// If the destination wants modes and dates, the walk's first block waits until they are here.
class Fetch {
 public:
  // What the repo knows of the modes and dates of a path under a root.
  using FindAttributes = std::function<Result<std::optional<unixfs::AttributeRoot>>(
      const Cid& root, const std::vector<std::string>& path)>;

  struct Setup {
    Wanted wanted;
    std::unique_ptr<storage::Destination> destination;
    std::shared_ptr<Policy> policy;
    // Of a push. A DAG that is larger, or claims to be, fails with `limit`.
    std::optional<std::uint64_t> quota;
    // Asks for modes and dates even if an earlier run of the request has stored them.
    bool refreshes_attributes = false;
    // For a root that is here, if no source gives any. May be unset.
    FindAttributes find_attributes;
  };

  struct Input {
    std::shared_ptr<const RequestInfo> info;
    // Without any, a block that is not here is missing.
    SourceStates sources;
    std::vector<Event> events;
    Instant now;
    // Once this many bytes of blocks have been newly stored, requests end and the walk rests.
    std::uint64_t allowance = UINT64_MAX;
    // Uses up what has arrived, and does no more.
    bool paused = false;
    bool save = false;
    bool record_blocks = false;
    // No source can be reached. Ends the fetch at the first block that is not here.
    std::optional<Error> offline;
    // Ends the fetch now.
    std::optional<Error> abort;
  };

  struct Report {
    Actions actions;
    // There is more to do without any input, now or at `wake_at`.
    bool runnable = false;
    Instant wake_at = never;
    // The latest Blocks events, which are not used up.
    std::size_t buffered = 0;
    bool wants_sources = false;
    // It waits only for modes and dates, and may have all the blocks.
    bool can_go_offline = false;
    // Something verified came from a source.
    bool progressed = false;
    bool unsaved = false;
    std::uint64_t payload_bytes = 0;
    Progress progress;
    std::uint64_t loads = 0;
    std::string path;
    std::vector<Verdict> verdicts;
    std::optional<Outcome> outcome;
  };

  explicit Fetch(Setup setup);

  Report run(Input input);

 private:
  struct HeldRoot {
    storage::Found found;
    std::optional<ipld::Block> fresh;
  };

  Result<void> open();
  Result<void> work(Input& input);
  // A fetch that rests keeps nothing in memory alone.
  Result<void> save_if_due(bool is_due, bool is_resting);
  Result<void> take_in(Event event);
  Result<void> begin_walk();

  // Each returns false to end the slice.
  Result<bool> advance(const Input& input);
  Result<bool> advance_without_block(const ipld::Step& step, bool paused);
  Result<bool> open_stream(bool paused);
  Result<bool> read_stream(const ipld::Step& step, StreamVerifier& stream);
  Result<bool> release_root(const ipld::Step& step);

  Result<void> use(const ipld::Step& step, StreamVerifier& stream, const Entry& entry,
                   std::uint64_t index);
  Result<void> note_withheld(const ipld::Step& step, const StreamVerifier& stream,
                             const Entry& entry, std::uint64_t index);
  bool was_here(const ipld::Step& step, const Cid& cid);
  Result<void> note_early_end(const StreamVerifier& stream, const Ended& ended);
  Result<void> supply(const ipld::Step& step, const storage::Found& found,
                      const ipld::Block* fresh);
  Result<void> give_up_on(const ipld::Step& step);
  [[nodiscard]] Result<void> check_quota() const;
  void heed(Verdict verdict);

  void end_stream();
  void drop_stream();
  Result<void> end_parts();

  Result<void> open_attributes();
  void want_attributes();
  Result<void> use_local_attributes();

  storage::BlockKeeper& store() { return walk_.destination().store(); }
  MissingBlocks& stream_gaps() { return missing_in_streams_ ? *missing_in_streams_ : *missing_; }
  [[nodiscard]] bool has_sources() const { return !actions_.sources().empty(); }

  std::shared_ptr<Policy> policy_;
  std::optional<std::uint64_t> quota_;
  bool refreshes_attributes_;
  FindAttributes find_attributes_;
  LocalWalk walk_;
  ActionQueue actions_;
  Scheduler scheduler_{walk_, actions_};
  // Null until the destination is open.
  std::unique_ptr<MissingBlocks> missing_;
  // Set if there is a search, which may yet find what a stream's source lacks.
  std::unique_ptr<MissingBlocks> missing_in_streams_;
  bool may_hold_others_ = false;
  bool was_planning_ = false;

  // At most one of the two is set.
  std::unique_ptr<StreamVerifier> stream_;
  std::unique_ptr<PartVerifier> parts_;

  std::unique_ptr<AttributeFetch> attributes_;
  std::optional<HeldRoot> held_root_;
  bool wants_attributes_at_gap_ = false;

  // The store was asked for the current step, in vain.
  bool looked_locally_ = false;
  std::string why_not_local_;
  std::optional<Error> offline_;
  bool unsaved_ = false;
  bool finished_ = false;

  // Of the current slice.
  std::shared_ptr<const RequestInfo> info_;
  Instant now_;
  Report report_;
  std::size_t slice_bytes_ = 0;
};

}  // namespace dagferry::fetch
