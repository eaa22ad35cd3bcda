#pragma once

#include <unordered_map>

#include "dagferry/policy.hpp"
#include "proto/graphsync/attribute_download.hpp"
#include "proto/graphsync/leg_planner.hpp"
#include "proto/graphsync/local_walk.hpp"
#include "proto/graphsync/planner.hpp"

namespace dagferry::graphsync {

// When a download gets its blocks by errands, and not by one stream from one peer.
enum class Errands : std::uint8_t { never, if_overlap, always };

// Feeds our own walk: from the store while it can, and otherwise from requests to its sources. It
// runs on a worker, a slice at a time; the Requester carries its requests and responses.
//
// A verified block that our walk is waiting for goes straight to its place in the destination. One
// that a leg brings early goes to the store, where the walk finds it later.
//
// If the destination wants modes and dates, the walk's first block waits until they are here.
class Download {
 public:
  // What the repo knows of the modes and dates of a path under a root.
  using FindAttributes = std::function<Result<std::optional<unixfs::AttributeRoot>>(
      const Cid& root, const std::vector<std::string>& path)>;

  struct Setup {
    Wanted wanted;
    std::unique_ptr<storage::Destination> destination;
    // If not, a block that is not here is missing.
    bool has_peer = true;
    // Every leg must be for the root and the query that are wanted, and every errand needs a path.
    bool root_only = false;
    Errands errands = Errands::never;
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
    // Of the open leg.
    std::vector<Response> responses;
    // No more will come for the open leg.
    bool leg_closed = false;
    std::vector<Delivery> deliveries;
    std::vector<SourceState> sources;
    AttributeInput attributes;
    // No source can be reached. Ends the transfer at the first block that is not here.
    std::optional<Error> offline;
    // No errand is to be run from now on.
    bool streams_instead = false;
    Instant now;
    // Once this many bytes of blocks have been newly stored, the leg is dropped and the walk rests.
    std::uint64_t allowance = no_allowance_limit;
    // Uses up what has arrived, and does no more.
    bool paused = false;
    bool save = false;
    bool record_blocks = false;
    // Ends the transfer now.
    std::optional<Error> abort;
  };

  struct AttributeNews {
    // Is to go to the sources.
    std::optional<AttributeRequest> request;
    std::vector<LinkChoice> choices;
    // What was wrong with the input.
    std::optional<Error> fault;
    bool are_wanted = false;
    RootPlace root = RootPlace::absent;
  };

  struct Report {
    // There is more to do without any input.
    bool runnable = false;
    // The leg that was open has ended, and the peer has to be told if `cancel` is set.
    bool leg_ended = false;
    bool cancel = false;
    bool leg_finished = false;
    std::optional<Setback> refusal;
    // Opens a new leg.
    std::optional<Request> request;
    // Of the open leg.
    std::size_t buffered_responses = 0;
    bool can_pause = false;

    Planner::News news;
    std::size_t buffered_deliveries = 0;
    bool wants_sources = false;
    bool runs_errands = false;
    Instant wake_at = never;
    // What legs brought in this slice.
    SourceShare streamed;

    AttributeNews attributes;

    // Something verified came from the peer.
    bool progressed = false;
    std::uint64_t payload_bytes = 0;
    bool unsaved = false;
    Progress progress;
    std::uint64_t loads = 0;
    std::string path;
    std::vector<BlockInfo> received;
    std::vector<Verdict> verdicts;
    std::optional<Outcome> outcome;
  };

  explicit Download(Setup setup);

  Report run(Input input);

 private:
  Result<void> work(Input& input);
  Result<void> open();
  void take_in(std::vector<Response> responses);
  void tell_policy(const Response& response);

  // Each returns false to end the slice.
  Result<bool> advance(const Input& input);
  Result<bool> advance_without_block(const ipld::Step& step, bool paused);
  // These two return whether they have moved the walk.
  Result<bool> advance_planning(const ipld::Step& step);
  Result<bool> give_up_planning();
  Result<bool> pull(const ipld::Step& step, Leg& leg);

  Result<void> use(const ipld::Step& step, Leg& leg, Leg::Verified verified);
  Result<void> supply(const ipld::Step& step, const storage::Found& found,
                      const ipld::Block* fresh);
  Result<void> give_up_on(const ipld::Step& step);
  [[nodiscard]] Result<void> check_quota() const;
  void count_streamed(std::size_t size);
  void begin_walk(bool expects_holes);
  void end_leg();
  void heed(Verdict verdict);
  storage::BlockKeeper& store() { return walk_.destination().store(); }

  void consider_errands(const ipld::Step& step);
  void take_in(std::vector<Delivery> deliveries);
  Result<bool> await_errands(const ipld::Step& step, bool paused);
  Result<void> keep_errands_going(std::size_t steps, bool paused);
  void take_errand_news();
  Result<void> spill_basket();
  Result<void> end_errands();

  Result<void> open_attributes();
  Result<void> want_attributes();
  Result<void> take_in(AttributeInput input);
  Result<bool> release_root(const ipld::Step& step);
  Result<void> use_local_attributes();

  // While the destination waits for modes and dates.
  struct AwaitedAttributes {
    std::optional<AttributeDownload> download;
    bool sources_have_none = false;
  };

  struct HeldRoot {
    storage::Found found;
    std::optional<ipld::Block> fresh;
  };

  // Without its choices. Comes before what takes the setup's parts away.
  AttributeRequest attribute_request_;
  bool refreshes_attributes_;
  FindAttributes find_attributes_;
  std::optional<AwaitedAttributes> awaited_attributes_;
  std::optional<HeldRoot> held_root_;
  bool asks_attributes_at_gap_ = false;
  std::optional<Error> offline_;

  LegPlanner legs_;
  LocalWalk walk_;
  bool has_peer_;
  bool root_only_;
  std::optional<std::uint64_t> quota_;
  std::shared_ptr<Policy> policy_;
  std::shared_ptr<const RequestInfo> info_;
  std::unique_ptr<Leg> leg_;
  bool leg_closed_ = false;
  std::uint64_t payload_bytes_ = 0;

  // What the peer said it lacks, and why, for the first so many.
  std::unique_ptr<ipld::SeenSet> reported_missing_;
  std::unordered_map<Cid, Reason> reasons_;
  // The store was asked for the current step, in vain.
  bool looked_locally_ = false;
  std::string why_not_local_;
  bool unsaved_ = false;
  bool finished_ = false;
  bool was_planning_ = false;

  Errands errands_;
  bool may_hold_others_ = false;
  bool considered_errands_ = false;
  std::unique_ptr<Planner> planner_;
  ErrandId last_errand_ = 0;
  std::uint64_t gifts_ = 0;

  // Of the current slice.
  std::vector<SourceState> sources_;
  Instant now_;
  Report report_;
  bool recording_ = false;
  std::size_t slice_bytes_ = 0;
};

}  // namespace dagferry::graphsync
