#pragma once

#include <deque>

#include "fetch/actions.hpp"
#include "fetch/missing_blocks.hpp"
#include "storage/block_source.hpp"

namespace dagferry::fetch {

// Checks the answer to one RestOfWalk. It makes the walk that the source makes, and lets through
// only the entries that this walk asks for.
class StreamVerifier {
 public:
  struct Plan {
    SourceId source = 0;
    Cid root;
    RestOfWalk walk;
    // A walk from the root would be of no use to us.
    bool needs_start = false;
  };

  struct Starved {};
  struct Verified {
    Entry entry;
    std::uint64_t index;
  };
  // The source has the block and did not send it, and we do not hold it.
  struct Withheld {
    Cid cid;
    std::uint64_t index;
  };
  struct Finished {};
  // The source ignores the starting point that the plan needs.
  struct StartIgnored {};
  // An Ended has come before the walk's end. An Error says how the answer does not fit the walk.
  using Next = std::variant<Starved, Verified, Withheld, Finished, StartIgnored, Ended, Error>;

  // The references must outlive it.
  StreamVerifier(RequestId request, Plan plan, storage::BlockSource& store, MissingBlocks& missing)
      : request_(request), plan_(std::move(plan)), store_(&store), missing_(&missing) {}

  // Both ignore the events of other requests.
  void push(Blocks blocks);
  void push(Ended ended);
  // A block that is let through must be in the store before the next call.
  Result<Next> next();

  [[nodiscard]] RequestId request() const { return request_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  // The Blocks that are not used up.
  [[nodiscard]] std::size_t buffered() const { return blocks_.size(); }
  [[nodiscard]] bool has_input() const { return !blocks_.empty() || ended_; }
  // Whether an entry for this block is next, and has arrived.
  [[nodiscard]] bool has_next(const Cid& cid) const {
    return !blocks_.empty() && blocks_.front().entries[entries_taken_].cid == cid;
  }
  // Whether this load lies in the part that we asked not to be sent.
  [[nodiscard]] bool was_skipped(std::uint64_t index) const {
    return !began_at_start_ && index <= plan_.walk.skip_first;
  }
  [[nodiscard]] bool ignores_start() const { return plan_.walk.start && !began_at_start_; }
  // The source's walk has ended.
  [[nodiscard]] bool is_finished() const {
    return walk_failed_ || (walker_ && walker_->step() == nullptr);
  }

 private:
  ipld::Walker& walker();
  Result<std::optional<Next>> pass_unreported();
  Result<Next> verify(Entry entry);

  RequestId request_;
  Plan plan_;
  storage::BlockSource* store_;
  MissingBlocks* missing_;
  // None is empty.
  std::deque<Blocks> blocks_;
  std::size_t entries_taken_ = 0;
  std::optional<Ended> ended_;
  // Made at the first entry, when it is known where the source starts.
  std::optional<ipld::Walker> walker_;
  bool began_at_start_ = false;
  // A block could not be walked. The source gives up there too.
  bool walk_failed_ = false;
};

}  // namespace dagferry::fetch
