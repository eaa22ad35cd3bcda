#pragma once

#include <deque>

#include "proto/graphsync/basket.hpp"
#include "proto/graphsync/frontier.hpp"

namespace dagferry::graphsync {

// Gets the blocks that a walk lacks, and no others, through errands to any number of sources.
//
// It first looks for an earlier version, by asking for a few blocks near the root. If their links
// lead to data that we hold, it asks block by block wherever there may be more, and for whole
// subtrees elsewhere. If not, one source's stream will do, and several share the subtrees.
class Planner {
 public:
  struct Setup {
    // An earlier version may be here.
    bool looks_first = false;
    // Of the blocks that the walk has found here so far.
    std::uint64_t held_bytes = 0;
    // It is known to be worth going block by block.
    bool has_overlap = false;
    // One streaming request can take over.
    bool can_stream = false;
    // The source serves only errands that have a path.
    bool needs_paths = false;
    // The walk only plans, so each inner block is asked for alone, and no leaf at all.
    bool skips_leaves = false;
  };

  // What has happened since it was last taken.
  struct News {
    std::vector<Errand> errands;
    std::vector<ErrandId> recalled;
    std::vector<std::pair<SourceId, Setback>> setbacks;
    // Blocks that were wanted, and who gave them.
    struct Gift {
      SourceId source;
      Cid cid;
      std::size_t size;
    };
    std::vector<Gift> gifts;
    std::vector<std::pair<Cid, Reason>> reasons;
  };

  // The references must outlive it. Blocks that no source has are put in `missing`.
  Planner(Setup setup, ErrandId& last_errand, storage::BlockKeeper& store,
          std::unique_ptr<ipld::SeenSet> seen, ipld::SeenSet& missing);

  // At the start of each slice.
  void update(const std::vector<SourceState>& states, Instant now);
  void push(Delivery delivery) { deliveries_.push_back(std::move(delivery)); }

  // A bit of work towards the block that the walker is waiting for. False if there is none to do.
  Result<bool> work_towards(const ipld::Walker& walker);
  // The same, while the walk is busy with blocks that are here.
  Result<bool> work_ahead();
  // At the end of each slice. `awaited` is the block that the walk cannot go on without, if any.
  void dispatch(const Cid* awaited);
  void recall_all();

  Basket& basket() { return basket_; }
  News take_news() { return std::exchange(news_, {}); }
  [[nodiscard]] std::size_t buffered_deliveries() const { return deliveries_.size(); }
  [[nodiscard]] bool wants_sources() const { return frontier_.size() > 0; }
  // When dispatch() has something to do without any input.
  [[nodiscard]] Instant wake_at() const { return wake_at_; }
  // One streaming request should take over.
  [[nodiscard]] bool has_given_up() const { return given_up_; }
  [[nodiscard]] bool has_overlap() const { return stage_ == Stage::overlap; }
  // It is past its first look, and a source has given something.
  [[nodiscard]] bool is_under_way() const { return stage_ != Stage::looking && has_gifts_; }

 private:
  enum class Stage : std::uint8_t { looking, overlap, no_overlap };

  struct Source {
    SourceState state;
    // Lowered if it says that it is busy.
    std::size_t errands_max = SIZE_MAX;
    Errand::Reach reach_max = Errand::Reach::subtree;
    std::size_t errands = 0;
    std::uint64_t expected_bytes = 0;
    // Both fade, and count only the time in which it had errands.
    double recent_bytes = 0;
    double recent_seconds = 0;
    // It was too slow, and gets only what no other has.
    Instant benched_until = Instant::min();
    std::uint8_t benchings = 0;

    [[nodiscard]] double speed() const;
    [[nodiscard]] bool is_up() const { return state.link == SourceState::Link::up; }
  };

  struct Open {
    SourceId source;
    Cid root;
    Errand::Reach reach;
    std::uint64_t expected_bytes;
    Instant started;
    Instant heard;
    std::size_t idle_entries = 0;
    bool has_answer = false;
  };

  // Deliveries.
  Result<bool> take_next();
  Result<void> take_entry(ErrandId id, Open& open, const Entry& entry, const Response& response);
  Result<void> finish(ErrandId id, const Open& open, const Response& response);
  Result<void> note_lack(Frontier::Want& want, SourceId source, const Response& response);
  Result<void> give_up_if_lacked(Frontier::Want& want);
  void set_back(SourceId source, Setback setback);
  void close(ErrandId id, bool recall);
  void close_all_of(SourceId source);

  // Errands.
  void look();
  void share_out();
  void relieve_slow_source(Frontier::Want& awaited);
  [[nodiscard]] std::optional<SourceId> choose(const Frontier::Want& want, bool is_urgent) const;
  [[nodiscard]] bool has_room(const Source& source) const;
  [[nodiscard]] bool takes_subtree(const Frontier::Link& link) const;
  void ask(Frontier::Want& want, SourceId source, bool for_subtree);

  Setup setup_;
  ErrandId* last_errand_;
  std::unique_ptr<ipld::SeenSet> seen_;
  ipld::SeenSet* missing_;
  Basket basket_;
  Frontier frontier_;

  Stage stage_ = Stage::looking;
  std::size_t looks_left_;
  bool seeded_ = false;
  bool has_gifts_ = false;
  bool given_up_ = false;
  Cid awaited_;

  std::vector<Source> sources_;
  std::map<ErrandId, Open> open_;
  std::deque<Delivery> deliveries_;
  std::size_t entries_taken_ = 0;
  Instant now_ = never;
  Instant wake_at_ = never;
  News news_;
};

}  // namespace dagferry::graphsync
