#pragma once

#include <deque>

#include "fetch/actions.hpp"
#include "fetch/reorder_buffer.hpp"
#include "fetch/want_list.hpp"

namespace dagferry::fetch {

// Keeps the open requests for parts, to any number of sources, and checks their answers. A block is
// let in only if the want list has it, and then waits for the walk in the reorder buffer.
class PartVerifier {
 public:
  struct Part {
    SourceId source;
    Cid root;
    bool is_subtree;
    std::uint64_t expected_bytes;
    Instant started;
    Instant heard;
    std::size_t idle_entries = 0;
    bool has_answer = false;
  };

  // The work that one source has.
  struct Load {
    std::size_t parts = 0;
    std::uint64_t expected_bytes = 0;
    // Both decay, and count only the time in which it had parts.
    double recent_bytes = 0;
    double recent_seconds = 0;
    // Its subtrees start with their roots, so they can be verified as they come.
    bool is_ordered = true;

    [[nodiscard]] double bytes_per_second() const;
  };

  // The references must outlive it. With `skips_leaves`, the walk only plans.
  PartVerifier(storage::BlockKeeper& store, std::unique_ptr<ipld::SeenSet> seen,
               MissingBlocks& missing, ActionQueue& actions, bool skips_leaves);

  void begin_slice(Instant now);
  void push(std::variant<Blocks, Ended> event);
  // A bit of work towards the block that the walker is waiting for. False if there is none to do.
  Result<bool> work_towards(const ipld::Walker& walker);
  // The same, while the walk is busy with blocks that are here.
  Result<bool> work_ahead();

  // The request's root stays free to be asked of others, until it is assigned in the want list.
  RequestId add(SourceId source, Request request);
  // Of one source, or of all.
  void cancel(std::optional<SourceId> source = std::nullopt);

  WantList& wants() { return wants_; }
  ReorderBuffer& buffer() { return buffer_; }
  [[nodiscard]] const std::map<RequestId, Part>& parts() const { return parts_; }
  [[nodiscard]] const Load& load(SourceId source) const { return loads_[source]; }
  [[nodiscard]] bool has_input() const { return !events_.empty(); }
  // The Blocks that are not used up.
  [[nodiscard]] std::size_t buffered() const { return buffered_; }

 private:
  Result<bool> take_next();
  Result<void> take_entry(const Blocks& blocks, Part& part, const Entry& entry);
  Result<void> take_end(const Ended& ended, const Part& part);
  Result<void> note_lack(WantList::Want& want, RequestId request, SourceId source,
                         const std::optional<Error>& why);
  Result<void> give_up_if_lacked(WantList::Want& want);
  void report_fault(SourceId source, Error error);
  void close(RequestId request);

  std::unique_ptr<ipld::SeenSet> seen_;
  MissingBlocks* missing_;
  ActionQueue* actions_;
  ReorderBuffer buffer_;
  WantList wants_;
  bool is_seeded_ = false;
  Cid awaited_;

  std::vector<Load> loads_;
  std::map<RequestId, Part> parts_;
  std::deque<std::variant<Blocks, Ended>> events_;
  std::size_t buffered_ = 0;
  std::size_t entries_taken_ = 0;
  Instant now_ = never;
};

}  // namespace dagferry::fetch
