#include "fetch/fetch.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"

namespace dagferry::fetch {
namespace {

// A slice is short, so that credit, progress and a pause follow closely.
constexpr std::size_t slice_steps_max = 2048;
constexpr std::size_t slice_bytes_max = 2 << 20;

}  // namespace

Fetch::Fetch(Setup setup)
    : policy_(std::move(setup.policy)),
      quota_(setup.quota),
      refreshes_attributes_(setup.refreshes_attributes),
      find_attributes_(std::move(setup.find_attributes)),
      walk_(std::move(setup.wanted), std::move(setup.destination)) {}

Fetch::Report Fetch::run(Input input) {
  info_ = input.info;
  now_ = input.now;
  slice_bytes_ = 0;
  actions_.begin_slice(std::move(input.sources), input.record_blocks);
  const Result<void> worked = input.abort ? std::unexpected(*input.abort) : work(input);
  if (!worked || finished_) {
    // What is in the reorder buffer is kept if there is room, and the first error stands.
    std::ignore = end_parts();
    end_stream();
    report_.outcome = walk_.close(worked ? std::nullopt : std::optional(worked.error()));
  } else {
    store().close_files();
    if (stream_) report_.buffered = stream_->buffered();
    if (parts_) report_.buffered = parts_->buffered();
    report_.can_go_offline =
        attributes_ && !attributes_->were_found() && held_root_ && !held_root_->fresh;
    report_.unsaved = unsaved_;
    report_.progress = walk_.progress();
    report_.loads = walk_.walker().covered().loads;
    report_.path = walk_.walker().path();
  }
  report_.payload_bytes = actions_.payload_bytes();
  report_.actions = actions_.take();
  return std::exchange(report_, {});
}

Result<void> Fetch::open() {
  TRY(walk_.open());
  may_hold_others_ = walk_.destination().may_hold_others();
  missing_ = std::make_unique<MissingBlocks>(walk_.destination().make_set());
  if (actions_.has_search())
    missing_in_streams_ = std::make_unique<MissingBlocks>(walk_.destination().make_set());
  TRY(begin_walk());
  return open_attributes();
}

Result<void> Fetch::work(Input& input) {
  if (!missing_) TRY(open());
  if (input.offline) offline_ = std::move(input.offline);
  if (parts_) parts_->begin_slice(now_);
  for (Event& event : input.events) TRY(take_in(std::move(event)));
  if (stream_ && scheduler_.has_outgrown_stream(stream_->plan().source)) drop_stream();

  const std::uint64_t payload_before = actions_.payload_bytes();
  report_.runnable = true;
  for (std::size_t steps = 0; report_.runnable && report_.verdicts.empty(); ++steps) {
    if (steps == slice_steps_max || slice_bytes_ >= slice_bytes_max) break;
    report_.runnable = TRY(advance(input));
  }
  if (finished_) return {};
  const bool is_stopped = input.paused || actions_.payload_bytes() >= input.allowance;
  if (parts_ && (report_.runnable || held_root_)) {
    // The sources are to have work while the walk goes through what is here.
    for (std::size_t steps = 0; steps < slice_steps_max && TRY(parts_->work_ahead());) ++steps;
    if (!is_stopped) report_.wake_at = scheduler_.dispatch(*parts_, nullptr, now_);
  }
  if (actions_.payload_bytes() > payload_before) report_.progressed = unsaved_ = true;
  if (attributes_ && !input.paused) attributes_->dispatch(held_root_.has_value());
  const bool needs_sources =
      report_.wants_sources || stream_ || attributes_ || (parts_ && parts_->wants().size() > 0);
  report_.wants_sources = needs_sources && !is_stopped && has_sources() && !offline_;
  return save_if_due(input.save, is_stopped && !report_.runnable);
}

Result<void> Fetch::save_if_due(bool is_due, bool is_resting) {
  if (parts_ && is_resting) {
    parts_->cancel();
    looked_locally_ = false;
    unsaved_ = unsaved_ || parts_->buffer().bytes() > 0;
    TRY(parts_->buffer().spill());
  }
  if (!unsaved_ || !(is_due || is_resting || walk_.destination().save_is_due())) return {};
  unsaved_ = false;
  return walk_.save();
}

Result<void> Fetch::take_in(Event event) {
  if (auto* blocks = std::get_if<Blocks>(&event)) {
    if (stream_) stream_->push(std::move(*blocks));
    if (parts_) parts_->push(std::move(*blocks));
  } else if (const auto* ended = std::get_if<Ended>(&event)) {
    if (attributes_) attributes_->take(*ended);
    if (stream_) stream_->push(*ended);
    if (parts_) parts_->push(*ended);
  } else if (const auto* response = std::get_if<Response>(&event)) {
    if (policy_) heed(policy_->on_response(*info_, response->status, response->extensions));
  } else if (const auto* bytes = std::get_if<AttributeBytes>(&event);
             bytes != nullptr && attributes_) {
    const std::optional<Cid> root = TRY(attributes_->take(*bytes));
    report_.progressed = true;
    // Saved as late as possible, since the collector knows of no use for the blocks until the
    // destination has recorded their root.
    unsaved_ = unsaved_ || walk_.destination().save_is_due();
    if (!root) return {};
    std::exchange(attributes_, nullptr)->cancel();
    return walk_.destination().use_attributes(*root);
  }
  return {};
}

Result<void> Fetch::begin_walk() {
  end_stream();
  TRY(end_parts());
  scheduler_.begin_walk(may_hold_others_);
  looked_locally_ = was_planning_ = false;
  return {};
}

Result<bool> Fetch::advance(const Input& input) {
  const ipld::Step* step = TRY(walk_.step());
  TRY(check_quota());
  if (held_root_) return release_root(*step);
  if (step == nullptr) {
    TRY(end_parts());
    finished_ = !TRY(walk_.next_walk());
    TRY(begin_walk());
    return !finished_;
  }
  if (walk_.destination().is_planning()) {
    // What is under way would bring the leaves.
    if (!was_planning_) TRY(begin_walk());
    was_planning_ = true;
    if (is_sized_leaf(*step)) {
      TRY(walk_.supply({step->claimed_bytes}, nullptr));
      looked_locally_ = false;
      return true;
    }
  }
  if (actions_.payload_bytes() >= input.allowance) {
    drop_stream();
    return false;
  }
  if (const auto block = parts_ ? parts_->buffer().take(step->cid) : std::nullopt) {
    TRY(supply(*step, storage::Found::of(*block), &*block));
    return true;
  }
  if (input.paused && !(stream_ ? stream_->has_input() : parts_ && parts_->has_input()))
    return false;
  // While the source is in step with us, the store need not be asked.
  if (stream_ && stream_->has_next(step->cid)) return read_stream(*step, *stream_);

  if (!looked_locally_) {
    why_not_local_.clear();
    if (const auto found = TRY(walk_.find_here(why_not_local_))) {
      TRY(supply(*step, *found, nullptr));
      return true;
    }
    looked_locally_ = true;
  }
  return advance_without_block(*step, input.paused);
}

Result<bool> Fetch::advance_without_block(const ipld::Step& step, bool paused) {
  if (offline_) return std::unexpected(*offline_);
  const bool wants_attributes = std::exchange(wants_attributes_at_gap_, false);
  if (wants_attributes) want_attributes();
  if (wants_attributes || (step.replayed && walk_.is_resumed())) {
    TRY(end_parts());
    TRY(walk_.restart());
    TRY(begin_walk());
    return true;
  }
  if (!has_sources() || TRY(missing_->contains(step.cid))) {
    TRY(give_up_on(step));
    return true;
  }
  if (stream_) return read_stream(step, *stream_);
  if (scheduler_.chooses_stream()) return open_stream(paused);
  if (!parts_) {
    parts_ = std::make_unique<PartVerifier>(store(), walk_.destination().make_set(), *missing_,
                                            actions_, walk_.destination().is_planning());
    if (walk_.destination().is_incremental()) parts_->wants().trust_held_blocks();
    if (walk_.expects_holes()) parts_->wants().doubt_held_blocks();
    parts_->begin_slice(now_);
  }
  if (TRY(parts_->work_towards(walk_.walker()))) return true;
  if (!paused) report_.wake_at = scheduler_.dispatch(*parts_, &step.cid, now_);
  return scheduler_.chooses_stream();
}

Result<bool> Fetch::open_stream(bool paused) {
  if (parts_) {
    TRY(end_parts());
    return true;
  }
  // A stream cannot leave out the leaves.
  if (walk_.destination().is_planning() && TRY(walk_.give_up_planning())) {
    TRY(begin_walk());
    return true;
  }
  report_.wants_sources = true;
  auto plan = paused ? std::nullopt : TRY(scheduler_.plan_stream());
  if (!plan) return false;
  const RequestId request =
      actions_.request(plan->source, {.root = plan->root, .shape = plan->walk});
  stream_ = std::make_unique<StreamVerifier>(request, *std::move(plan), store(), stream_gaps());
  return false;
}

Result<bool> Fetch::read_stream(const ipld::Step& step, StreamVerifier& stream) {
  const StreamVerifier::Next next = TRY(stream.next());
  if (const auto* verified = std::get_if<StreamVerifier::Verified>(&next)) {
    TRY(use(step, stream, verified->entry, verified->index));
    return true;
  }
  if (std::holds_alternative<StreamVerifier::Starved>(next)) return false;
  if (const auto* withheld = std::get_if<StreamVerifier::Withheld>(&next)) {
    TRY(note_withheld(step, stream, {withheld->cid}, withheld->index));
  } else if (const auto* ended = std::get_if<Ended>(&next)) {
    TRY(note_early_end(stream, *ended));
  } else if (const auto* fault = std::get_if<Error>(&next)) {
    actions_.report_fault(stream.plan().source, *fault);
  } else if (std::holds_alternative<StreamVerifier::StartIgnored>(next) || stream.ignores_start()) {
    scheduler_.on_start_ignored();
  }
  end_stream();
  return true;
}

Result<void> Fetch::use(const ipld::Step& step, StreamVerifier& stream, const Entry& entry,
                        std::uint64_t index) {
  const bool is_awaited = entry.cid == step.cid;
  report_.progressed = true;
  if (entry.kind == Entry::Kind::missing) return stream_gaps().add(entry.cid);
  if (entry.block) {
    const std::size_t size = entry.block->data().size();
    actions_.record_block(entry.cid, size, index);
    if (is_awaited) {
      actions_.count_new_block(stream.plan().source, size);
      return supply(step, storage::Found::of(*entry.block), entry.block.get());
    }
    slice_bytes_ += size;
    if (TRY(store().keep(*entry.block))) {
      actions_.count_new_block(stream.plan().source, size);
      scheduler_.on_progress();
      return {};
    }
  } else if (is_awaited) {
    if (const auto found = TRY(find_if_intact(store(), step))) return supply(step, *found, nullptr);
    TRY(note_withheld(step, stream, entry, index));
    end_stream();
    return {};
  }
  if (!stream.was_skipped(index) && !scheduler_.on_idle_entry()) end_stream();
  return {};
}

Result<void> Fetch::note_withheld(const ipld::Step& step, const StreamVerifier& stream,
                                  const Entry& entry, std::uint64_t index) {
  TRY(ipld::check_hash_supported(entry.cid));
  if (stream.was_skipped(index)) {
    scheduler_.on_skipped_too_much(index);
  } else if (was_here(step, entry.cid)) {
    scheduler_.on_block_lost();
  } else if (entry.kind == Entry::Kind::repeat) {
    actions_.report_fault(
        stream.plan().source,
        make_error(ErrorCode::protocol, "the peer skipped {} as a repeat, but never sent it",
                   entry.cid.to_string()));
  } else {
    actions_.report_fault(stream.plan().source, bad_block_error(entry.cid));
  }
  return {};
}

// A source sends each block once, but the file that took it may be unreadable, changed or gone.
bool Fetch::was_here(const ipld::Step& step, const Cid& cid) {
  if (step.cid == cid && step.repeat) return true;
  const auto found = store().find(cid, storage::read_never);
  return !found && found.error().code == ErrorCode::source_changed;
}

Result<void> Fetch::note_early_end(const StreamVerifier& stream, const Ended& ended) {
  const StreamVerifier::Plan& plan = stream.plan();
  if (ended.how == Ended::How::dropped) {
    scheduler_.on_stream_dropped();
  } else if (ended.how != Ended::How::dont_have) {
    const Error too_early{ErrorCode::protocol, "the peer claimed to be done before the walk's end"};
    actions_.report_fault(plan.source, ended.why_missing.value_or(too_early));
  } else if (plan.walk.start) {
    scheduler_.on_start_ignored();
  } else {
    stream_gaps().explain(plan.root, ended.why_missing);
    return stream_gaps().add(plan.root);
  }
  return {};
}

Result<void> Fetch::supply(const ipld::Step& step, const storage::Found& found,
                           const ipld::Block* fresh) {
  if (attributes_) {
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
  scheduler_.on_progress();
  if (tells_policy) heed(policy_->on_block_received(*info_, block, path));
  return {};
}

Result<void> Fetch::give_up_on(const ipld::Step& step) {
  // Some stores report an empty block as missing.
  if (const auto empty = ipld::Block::verify(step.cid, {}))
    return supply(step, storage::Found::of(*empty), &*empty);
  looked_locally_ = false;
  if (const Error* why = missing_->reason(step.cid)) {
    // With no provider at all, nothing shows that the rest of the DAG is missing.
    if (step.depth > 0 && std::ranges::none_of(actions_.sources(), &SourceState::is_usable))
      return fail(why->code, "block {} was not found: {}", step.cid.to_string(), why->message);
    return walk_.skip_missing(why->message, why->code);
  }
  if (!has_sources() && !why_not_local_.empty())
    return walk_.skip_missing(why_not_local_, ErrorCode::source_changed);
  const SourceStates& sources = actions_.sources();
  const char* why = "no source has it, or shares it";
  if (sources.empty()) why = "it is not in the repo";
  if (sources.size() == 1 && sources.front().capabilities.streams)
    why = "the peer does not have it, or does not share it";
  return walk_.skip_missing(step.depth == 0 ? why : "", ErrorCode::not_found);
}

// Blocks that come ahead of the walk are in the payload only.
Result<void> Fetch::check_quota() const {
  if (!quota_) return {};
  const Progress progress = walk_.progress();
  if (std::max({progress.bytes, progress.total_bytes.value_or(0), actions_.payload_bytes()}) <=
      *quota_)
    return {};
  return fail(ErrorCode::limit, "the push is larger than the quota of {}", format_size(*quota_));
}

void Fetch::heed(Verdict verdict) {
  if (verdict.action == Verdict::Action::none && verdict.extensions.empty()) return;
  report_.verdicts.push_back(std::move(verdict));
}

void Fetch::end_stream() {
  if (stream_) actions_.cancel(stream_->request(), stream_->is_finished());
  stream_ = nullptr;
}

void Fetch::drop_stream() {
  if (stream_) scheduler_.on_stream_dropped();
  end_stream();
}

Result<void> Fetch::end_parts() {
  if (!parts_) return {};
  const std::unique_ptr<PartVerifier> parts = std::move(parts_);
  parts->cancel();
  looked_locally_ = false;
  return parts->buffer().spill();
}

Result<void> Fetch::open_attributes() {
  storage::Destination& destination = walk_.destination();
  const std::uint64_t codec = walk_.wanted().root.codec();
  if (!destination.wants_attributes() ||
      (codec != ipld::codec::dag_pb && codec != ipld::codec::raw))
    return {};
  if (has_sources() && !refreshes_attributes_) {
    const Cid& stored = walk_.earlier_attributes();
    if (!stored.empty() && TRY(HeldAttributes(store(), destination.make_set()).is_whole(stored)))
      return {};
    // An output that is whole needs no source.
    wants_attributes_at_gap_ = stored.empty() && walk_.expects_holes();
  }
  if (!wants_attributes_at_gap_) want_attributes();
  return {};
}

void Fetch::want_attributes() {
  attributes_ = std::make_unique<AttributeFetch>(
      walk_.wanted().root, walk_.wanted().path, walk_.destination(), may_hold_others_,
      std::min(quota_.value_or(UINT64_MAX), limits::attribute_bytes), actions_);
}

Result<bool> Fetch::release_root(const ipld::Step& step) {
  if (attributes_ && !offline_ && !attributes_->is_exhausted()) return false;
  const HeldRoot root = std::exchange(held_root_, std::nullopt).value_or(HeldRoot());
  if (const std::unique_ptr<AttributeFetch> unanswered = std::move(attributes_)) {
    unanswered->cancel();
    if (unanswered->were_found()) {
      return fail(ErrorCode::peer_failed,
                  "no source is left that has the modes and dates of the files");
    }
    if (!root.fresh) TRY(use_local_attributes());
  }
  TRY(supply(step, root.found, root.fresh ? &*root.fresh : nullptr));
  return true;
}

Result<void> Fetch::use_local_attributes() {
  if (!find_attributes_) return {};
  const auto damaged = [](const std::string& how) {
    return fail(ErrorCode::corrupt,
                "the repo's record of the files' modes and dates is damaged ({}); add or fetch the "
                "files again, or export them as a CAR",
                how);
  };
  const auto found = find_attributes_(walk_.wanted().root, walk_.wanted().path);
  if (!found && found.error().code == ErrorCode::io) return std::unexpected(found.error());
  if (!found) return damaged(found.error().message);
  if (!*found) return {};
  const ipld::Block root = TRY((*found)->to_block());
  TRY(store().keep(root));
  if (!TRY(HeldAttributes(store(), walk_.destination().make_set()).is_whole(root.cid())))
    return damaged("a block is missing");
  return walk_.destination().use_attributes(root.cid());
}

}  // namespace dagferry::fetch
