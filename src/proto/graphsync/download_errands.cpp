// A Download's use of its Planner: when it takes one on, and when it goes back to one stream.
#include "base/limits.hpp"
#include "proto/graphsync/download.hpp"

namespace dagferry::graphsync {

// Once in a walk, at the first block that it lacks.
void Download::consider_errands(const ipld::Step& step) {
  if (std::exchange(considered_errands_, true) || errands_ == Errands::never) return;
  const bool can_stream = errands_ == Errands::if_overlap;
  // A stream that was interrupted goes on as one, and nothing is known of what lies under the root.
  const bool looks_first = may_hold_others_ && !walk_.is_resumed();
  const bool is_planning = walk_.destination().is_planning();
  const bool has_overlap = walk_.has_overlap() || is_planning;
  if (can_stream && !has_overlap && (walk_.is_resumed() || (step.depth == 0 && !looks_first)))
    return;
  planner_ = std::make_unique<Planner>(
      Planner::Setup{looks_first && !walk_.expects_holes(), walk_.held_bytes(), has_overlap,
                     can_stream, root_only_, is_planning},
      last_errand_, store(), walk_.destination().make_set(), *reported_missing_);
  planner_->update(sources_, now_);
}

void Download::take_in(std::vector<Delivery> deliveries) {
  if (!planner_) return;
  planner_->update(sources_, now_);
  for (Delivery& delivery : deliveries) {
    if (!delivery.failure) tell_policy(delivery.response);
    planner_->push(std::move(delivery));
  }
}

Result<bool> Download::await_errands(const ipld::Step& step, bool paused) {
  const bool worked = TRY(planner_->work_towards(walk_.walker()));
  if (!worked && !paused) planner_->dispatch(&step.cid);
  take_errand_news();
  if (!planner_->has_given_up()) return worked;
  TRY(end_errands());
  return true;
}

// So that the sources have work while the walk goes through what is here.
Result<void> Download::keep_errands_going(std::size_t steps, bool paused) {
  while (steps-- > 0 && TRY(planner_->work_ahead())) {
  }
  if (!paused) planner_->dispatch(nullptr);
  take_errand_news();
  return planner_->has_given_up() ? end_errands() : Result<void>();
}

void Download::take_errand_news() {
  Planner::News news = planner_->take_news();
  if (planner_->has_overlap()) walk_.note_overlap();
  for (const Planner::News::Gift& gift : news.gifts) {
    payload_bytes_ += gift.size;
    report_.progressed = unsaved_ = true;
    if (recording_) report_.received.push_back({gift.cid, ++gifts_, gift.size, gift.size});
  }
  for (auto& [cid, reason] : news.reasons) {
    if (reasons_.size() < limits::missing_links_listed) reasons_[cid] = std::move(reason);
  }
  Planner::News& all = report_.news;
  std::ranges::move(news.errands, std::back_inserter(all.errands));
  std::ranges::move(news.recalled, std::back_inserter(all.recalled));
  std::ranges::move(news.setbacks, std::back_inserter(all.setbacks));
  std::ranges::move(news.gifts, std::back_inserter(all.gifts));
}

Result<void> Download::spill_basket() {
  looked_locally_ = false;
  return planner_ ? planner_->basket().spill() : Result<void>();
}

Result<void> Download::end_errands() {
  if (!planner_) return {};
  planner_->recall_all();
  take_errand_news();
  const Result<void> spilled = spill_basket();
  planner_ = nullptr;
  return spilled;
}

}  // namespace dagferry::graphsync
