#pragma once

#include <deque>

#include "ipld/selector_syntax.hpp"
#include "proto/graphsync/extensions.hpp"
#include "proto/graphsync/message.hpp"
#include "storage/block_source.hpp"

namespace dagferry::graphsync {

// With a new ID, and with the application's priority and extensions.
Request make_request(const Cid& root, const ipld::Query& query, const RequestInfo& info);

// One request on the wire, and the check of its response. It makes the walk that the responder
// makes, and lets through only the entries that this walk asks for.
class Leg {
 public:
  struct Plan {
    Cid root;
    ipld::Query query;
    // For a responder that confirms it.
    std::optional<ipld::Cursor> start;
    // For any other: the loads for which we want no bytes.
    std::uint64_t skip_first = 0;
    // The walk from the root would be of no use to us.
    bool needs_start = false;
  };

  struct Starved {};
  struct Verified {
    Entry entry;
    std::uint64_t index;
    // Why a block is missing, if the responder said so.
    std::optional<Reason> reason;
  };
  // The responder has the block and did not send it, and we do not hold it.
  struct Withheld {
    Cid cid;
    std::uint64_t index;
  };
  // The walk has ended.
  struct Finished {};
  // The responder ended the request before the walk's end.
  struct Refused {
    Status status;
    std::optional<Reason> reason;
  };
  // The responder ignores the starting point that the plan needs.
  struct Unconfirmed {};
  using Next = std::variant<Starved, Verified, Withheld, Finished, Refused, Unconfirmed>;

  explicit Leg(Plan plan) : plan_(std::move(plan)) {}

  [[nodiscard]] Request make_request(const RequestInfo& info) const;
  void push(Response response);
  // A block that is let through must be in `store` before the next call. `missing` has the blocks
  // that were reported missing. Fails if the response does not fit the walk.
  Result<Next> next(storage::BlockSource& store, ipld::SeenSet& missing);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] std::size_t buffered_responses() const { return responses_.size(); }
  // Whether an entry for this block is next, and has arrived.
  [[nodiscard]] bool has_next(const Cid& cid) const;
  // Whether this load lies in the part that we asked not to be sent.
  [[nodiscard]] bool was_skipped(std::uint64_t index) const;
  [[nodiscard]] bool can_pause() const { return can_pause_; }
  // The responder needs no cancel.
  [[nodiscard]] bool is_over() const;
  // It has reached the end of its walk.
  [[nodiscard]] bool is_finished() const;

 private:
  ipld::Walker& walker();
  Result<std::optional<Next>> pass_unreported(storage::BlockSource& store, ipld::SeenSet& missing);
  Result<Next> verify(Entry entry, storage::BlockSource& store);

  Plan plan_;
  std::deque<Response> responses_;
  std::size_t entries_taken_ = 0;
  // Made at the first entry, when it is known where the responder starts.
  std::optional<ipld::Walker> walker_;
  bool start_confirmed_ = false;
  bool can_pause_ = false;
  bool ended_by_peer_ = false;
  bool finished_by_peer_ = false;
  // Go gives up here too.
  bool walk_failed_ = false;
};

}  // namespace dagferry::graphsync
