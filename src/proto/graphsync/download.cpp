#include "proto/graphsync/download.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"

namespace dagferry::graphsync {
namespace {

// A slice is short, so that credit, progress and a pause follow closely.
constexpr std::size_t slice_steps_max = 2048;
constexpr std::size_t slice_bytes_max = 2 << 20;

ipld::SeenKey missing_key(const Cid& cid) {
  return ipld::SeenKey::of(ipld::seen_missing, cid.bytes());
}

}  // namespace

Download::Download(Setup setup)
    : attribute_request_{setup.wanted.root, setup.wanted.path},
      refreshes_attributes_(setup.refreshes_attributes),
      find_attributes_(std::move(setup.find_attributes)),
      legs_(setup.wanted.root, setup.wanted.query, !setup.wanted.start, setup.root_only),
      walk_(std::move(setup.wanted), std::move(setup.destination)),
      has_peer_(setup.has_peer),
      root_only_(setup.root_only),
      quota_(setup.quota),
      policy_(std::move(setup.policy)),
      errands_(setup.errands) {}

Download::Report Download::run(Input input) {
  info_ = input.info;
  recording_ = input.record_blocks;
  sources_ = std::move(input.sources);
  now_ = input.now;
  slice_bytes_ = 0;
  const Result<void> worked = input.abort ? std::unexpected(*input.abort) : work(input);
  // What is in the basket is kept if there is room, and the first error stands.
  if (!worked) std::ignore = end_errands();
  report_.payload_bytes = payload_bytes_;
  if (!worked || finished_) {
    end_leg();
    report_.request.reset();
    report_.outcome = walk_.close(worked ? std::nullopt : std::optional(worked.error()));
    return std::exchange(report_, {});
  }
  store().close_files();
  report_.buffered_responses = leg_ ? leg_->buffered_responses() : 0;
  report_.can_pause = leg_ && leg_->can_pause() && !leg_->is_over();
  if (planner_) {
    report_.buffered_deliveries = planner_->buffered_deliveries();
    report_.wants_sources = planner_->wants_sources() && !input.paused;
    report_.runs_errands = planner_->is_under_way();
    report_.wake_at = input.paused ? never : planner_->wake_at();
  }
  report_.attributes.are_wanted = awaited_attributes_ && !awaited_attributes_->sources_have_none;
  if (held_root_)
    report_.attributes.root = held_root_->fresh ? RootPlace::fetched : RootPlace::local;
  report_.unsaved = unsaved_;
  report_.progress = walk_.progress();
  report_.loads = walk_.walker().covered().loads;
  report_.path = walk_.walker().path();
  return std::exchange(report_, {});
}

Result<void> Download::work(Input& input) {
  if (!reported_missing_) TRY(open());
  take_in(std::move(input.responses));
  take_in(std::move(input.deliveries));
  if (input.offline) {
    offline_ = std::move(input.offline);
    input.attributes = {.has_none = true};
  }
  TRY(take_in(std::move(input.attributes)));
  if (leg_ && input.leg_closed) leg_closed_ = true;
  if (input.streams_instead) {
    errands_ = Errands::never;
    TRY(end_errands());
  }
  report_.runnable = true;
  for (std::size_t steps = 0; report_.runnable && report_.verdicts.empty(); ++steps) {
    if (steps == slice_steps_max || slice_bytes_ >= slice_bytes_max) break;
    report_.runnable = TRY(advance(input));
  }
  if (planner_ && (report_.runnable || held_root_))
    TRY(keep_errands_going(slice_steps_max, input.paused));
  const bool resting = (input.paused || payload_bytes_ >= input.allowance) && !report_.runnable;
  if (planner_ && resting) {
    planner_->recall_all();
    take_errand_news();
    unsaved_ = unsaved_ || planner_->basket().bytes() > 0;
    TRY(spill_basket());
  }
  if (finished_ || !unsaved_ || !(input.save || resting || walk_.destination().save_is_due())) {
    return {};
  }
  unsaved_ = false;
  return walk_.save();
}

Result<void> Download::open() {
  TRY(walk_.open());
  may_hold_others_ = walk_.destination().may_hold_others();
  begin_walk(walk_.expects_holes());
  reported_missing_ = walk_.destination().make_set();
  return open_attributes();
}

void Download::begin_walk(bool expects_holes) {
  legs_.begin_walk(expects_holes);
  considered_errands_ = was_planning_ = false;
}

void Download::take_in(std::vector<Response> responses) {
  if (!leg_) return;
  for (Response& response : responses) {
    tell_policy(response);
    leg_->push(std::move(response));
  }
}

void Download::tell_policy(const Response& response) {
  if (!policy_) return;
  Extensions extensions = response.extensions;
  take_own(extensions);
  heed(policy_->on_response(*info_, std::to_underlying(response.status), extensions));
}

Result<bool> Download::advance(const Input& input) {
  const ipld::Step* step = TRY(walk_.step());
  TRY(check_quota());
  if (held_root_) return release_root(*step);
  if (step == nullptr) {
    end_leg();
    TRY(end_errands());
    finished_ = !TRY(walk_.next_walk());
    begin_walk(walk_.expects_holes());
    return !finished_;
  }
  if (walk_.destination().is_planning() && TRY(advance_planning(*step))) return true;
  if (payload_bytes_ >= input.allowance) {
    if (leg_) legs_.on_dropped();
    end_leg();
    return false;
  }
  if (const auto block = planner_ ? planner_->basket().take(step->cid) : std::nullopt) {
    TRY(supply(*step, storage::Found::of(*block), &*block));
    return true;
  }
  const bool has_input = leg_ ? leg_closed_ || leg_->buffered_responses() > 0
                              : planner_ && planner_->buffered_deliveries() > 0;
  if (input.paused && !has_input) return false;
  // While the peer is in step with us, the store need not be asked.
  if (leg_ && leg_->has_next(step->cid)) return pull(*step, *leg_);

  if (!looked_locally_) {
    why_not_local_.clear();
    if (const auto found = TRY(find_if_intact(store(), *step, &why_not_local_))) {
      TRY(supply(*step, *found, nullptr));
      return true;
    }
    looked_locally_ = true;
  }
  return advance_without_block(*step, input.paused);
}

Result<bool> Download::advance_planning(const ipld::Step& step) {
  if (!std::exchange(was_planning_, true) && has_peer_) {
    if (errands_ == Errands::never) return give_up_planning();
    // What is under way would bring the leaves.
    if (leg_) legs_.on_dropped();
    end_leg();
    TRY(end_errands());
    considered_errands_ = false;
  }
  if (!is_sized_leaf(step)) return false;
  TRY(walk_.supply({step.claimed_bytes}, nullptr));
  looked_locally_ = false;
  return true;
}

Result<bool> Download::give_up_planning() {
  if (!TRY(walk_.give_up_planning())) return false;
  looked_locally_ = false;
  begin_walk(walk_.expects_holes());
  return true;
}

Result<bool> Download::advance_without_block(const ipld::Step& step, bool paused) {
  if (offline_) return std::unexpected(*offline_);
  const bool asks_attributes = std::exchange(asks_attributes_at_gap_, false);
  if (asks_attributes) TRY(want_attributes());
  if (asks_attributes || (step.replayed && walk_.is_resumed())) {
    looked_locally_ = false;
    TRY(end_errands());
    TRY(walk_.restart());
    begin_walk(true);
    return true;
  }
  if (!has_peer_ || TRY(reported_missing_->find(missing_key(step.cid)))) {
    TRY(give_up_on(step));
    return true;
  }
  if (leg_) return pull(step, *leg_);
  consider_errands(step);
  if (planner_) return await_errands(step, paused);
  if (walk_.destination().is_planning() && TRY(give_up_planning())) return true;
  leg_ = std::make_unique<Leg>(TRY(legs_.plan(walk_.walker())));
  report_.request = leg_->make_request(*info_);
  return false;
}

Result<bool> Download::pull(const ipld::Step& step, Leg& leg) {
  Leg::Next next = TRY(leg.next(store(), *reported_missing_));
  if (auto* verified = std::get_if<Leg::Verified>(&next)) {
    TRY(use(step, leg, std::move(*verified)));
    return true;
  }
  if (std::holds_alternative<Leg::Starved>(next)) {
    if (!leg_closed_) return false;
    legs_.on_dropped();
  } else if (const auto* withheld = std::get_if<Leg::Withheld>(&next)) {
    TRY(legs_.on_withheld(leg, *withheld));
  } else if (const auto* refused = std::get_if<Leg::Refused>(&next)) {
    if (auto error = legs_.on_refused(*refused)) {
      report_.refusal = {*std::move(error), refused->status, refused->reason};
    }
  } else if (std::holds_alternative<Leg::Unconfirmed>(next)) {
    legs_.on_unconfirmed();
  }
  end_leg();
  return true;
}

Result<void> Download::use(const ipld::Step& step, Leg& leg, Leg::Verified verified) {
  const Entry& entry = verified.entry;
  const bool awaited = entry.cid == step.cid;
  report_.progressed = true;
  if (entry.action == Action::missing) {
    if (verified.reason && reasons_.size() < limits::missing_links_listed)
      reasons_[entry.cid] = *verified.reason;
    return reported_missing_->insert(missing_key(entry.cid), {});
  }
  if (entry.block) {
    const std::size_t size = entry.block->data().size();
    if (recording_) report_.received.push_back({entry.cid, verified.index, size, size});
    if (awaited) {
      count_streamed(size);
      return supply(step, storage::Found::of(*entry.block), entry.block.get());
    }
    slice_bytes_ += size;
    if (TRY(store().keep(*entry.block))) {
      unsaved_ = true;
      count_streamed(size);
      legs_.on_progress();
      return {};
    }
  } else if (awaited) {
    if (const auto found = TRY(find_if_intact(store(), step))) return supply(step, *found, nullptr);
    TRY(legs_.on_withheld(leg, {entry.cid, verified.index}));
    end_leg();
    return {};
  }
  if (!leg.was_skipped(verified.index) && !legs_.on_idle_entry()) end_leg();
  return {};
}

Result<void> Download::supply(const ipld::Step& step, const storage::Found& found,
                              const ipld::Block* fresh) {
  if (awaited_attributes_) {
    held_root_ = {found, fresh != nullptr ? std::optional(*fresh) : std::nullopt};
    return {};
  }
  const bool tells_policy = policy_ && !step.replayed && !step.cached;
  const BlockInfo block{step.cid, saturating_add(walk_.walker().covered().loads, 1), found.size,
                        fresh != nullptr ? found.size : 0};
  const std::string path = tells_policy ? walk_.walker().path() : std::string();
  TRY(walk_.supply(found, fresh));
  looked_locally_ = false;
  unsaved_ = true;
  slice_bytes_ += found.size;
  legs_.on_progress();
  if (tells_policy) heed(policy_->on_block_received(*info_, block, path));
  return {};
}

Result<void> Download::give_up_on(const ipld::Step& step) {
  // Some Go stores report an empty block as missing.
  if (const auto empty = ipld::Block::verify(step.cid, {})) {
    return supply(step, storage::Found::of(*empty), &*empty);
  }
  looked_locally_ = false;
  std::string why = has_peer_ ? "" : why_not_local_;
  bool changed = !why.empty();
  if (const auto reason = reasons_.find(step.cid); reason != reasons_.end()) {
    why = reason->second.message;
    changed = reason->second.code == to_string(ErrorCode::source_changed);
  } else if (why.empty() && step.depth == 0) {
    why = has_peer_ ? "the peer does not have it, or does not share it" : "it is not in the repo";
    if (errands_ == Errands::always) why = "no source has it, or shares it";
  }
  return walk_.skip_missing(std::move(why),
                            changed ? ErrorCode::source_changed : ErrorCode::not_found);
}

// Blocks that come ahead of the walk are in the payload only.
Result<void> Download::check_quota() const {
  if (!quota_) return {};
  const Progress progress = walk_.progress();
  if (std::max({progress.bytes, progress.total_bytes.value_or(0), payload_bytes_}) <= *quota_)
    return {};
  return fail(ErrorCode::limit, "the push is larger than the quota of {}", format_size(*quota_));
}

void Download::count_streamed(std::size_t size) {
  payload_bytes_ += size;
  ++report_.streamed.blocks;
  report_.streamed.bytes += size;
}

void Download::end_leg() {
  if (!leg_) return;
  report_.leg_ended = true;
  report_.cancel = !leg_->is_over();
  report_.leg_finished = leg_->is_finished();
  leg_ = nullptr;
  leg_closed_ = false;
}

void Download::heed(Verdict verdict) {
  if (verdict.action == Verdict::Action::none && verdict.extensions.empty()) return;
  report_.verdicts.push_back(std::move(verdict));
}

}  // namespace dagferry::graphsync
