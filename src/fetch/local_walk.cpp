#include "fetch/local_walk.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "unixfs/views.hpp"

namespace dagferry::fetch {

std::optional<std::uint64_t> claimed_size(const Cid& cid, const storage::Found& block) {
  if (cid.codec() == ipld::codec::raw) return block.size;
  if (cid.codec() != ipld::codec::dag_pb) return std::nullopt;
  const auto node = ipld::dag_pb::decode(block.view());
  if (!node) return std::nullopt;
  std::uint64_t size = block.size;
  for (const ipld::dag_pb::Link& link : node->links) {
    if (!link.total_size) return std::nullopt;
    size = saturating_add(size, *link.total_size);
  }
  return size;
}

Result<void> LocalWalk::open() {
  const storage::Earlier earlier = TRY(destination_->open());
  opened_ = true;
  is_incremental_ = destination_->is_incremental();
  earlier_attributes_ = earlier.attributes;
  has_old_version_ = earlier.has_old_version;
  const auto checkpoint = Checkpoint::decode(earlier.checkpoint);
  TRY(begin(checkpoint ? &*checkpoint : nullptr));
  expects_holes_ = earlier.walked_to_end;
  if (!checkpoint) return {};
  checkpoint_ = earlier.checkpoint;
  needs_check_ = checkpoint->needs_check || !earlier.intact;
  return {};
}

Result<void> LocalWalk::begin(const Checkpoint* from) {
  const Progress so_far = progress();
  blocks_before_ = so_far.blocks;
  bytes_before_ = so_far.bytes;
  resumed_ = from != nullptr;
  needs_check_ = target_reached_ = false;
  checkpoint_.clear();
  missing_ = {};
  blocks_ = held_bytes_ = 0;
  has_overlap_ = from != nullptr ? from->has_overlap : has_old_version_;

  std::unique_ptr<ipld::SeenSet> seen = destination_->make_set();
  sink_ = TRY(destination_->begin_walk(resumed_, *seen));
  seen_ = std::move(seen);
  walker_ = std::make_unique<ipld::Walker>(wanted_.root, wanted_.query.selector, unixfs::views(),
                                           ipld::WalkOptions{.seen = seen_.get(),
                                                             .past_gaps = true,
                                                             .filter = wanted_.filter,
                                                             .repeats_in_views = true});
  if (from != nullptr) {
    walker_->start_at(from->cursor);
    blocks_ = from->blocks;
    total_bytes_ = from->total_bytes;
    target_reached_ = from->total_bytes || !from->cursor.links.empty();
  } else if (wanted_.start) {
    walker_->start_at(wanted_.start);
  }
  return {};
}

Result<void> LocalWalk::restart() {
  expects_holes_ = true;
  return begin(nullptr);
}

Result<bool> LocalWalk::give_up_planning() {
  if (!TRY(destination_->give_up_planning())) return false;
  TRY(begin(nullptr));
  return true;
}

Result<const ipld::Step*> LocalWalk::step() {
  while (true) {
    const ipld::Step* step = walker_->step();
    TRY(sink_->on_leave(step != nullptr ? step->depth : 0));
    if (step == nullptr) return step;
    const bool is_left_out =
        step->is_excluded || (is_incremental_ && TRY(sink_->passes_over(*step)));
    if (!is_left_out && (!step->repeat || TRY(sink_->on_repeat(*step)))) return step;
    TRY(guard(walker_->skip_repeat()));
  }
}

Result<std::optional<storage::Found>> LocalWalk::find_here(std::string& why_absent) {
  const ipld::Step& step = *walker_->step();
  if (const auto size = sink_->size_in_place(step)) return storage::Found{*size};
  return find_if_intact(destination_->store(), step, &why_absent);
}

Result<void> LocalWalk::supply(const storage::Found& found, const ipld::Block* fresh) {
  const ipld::Step& step = *walker_->step();
  if (step.filter && step.filter->excludes(found.view())) {
    if (fresh != nullptr) TRY(destination_->store().keep(*fresh));
    return guard(walker_->skip_repeat());
  }
  const bool first = TRY(is_first(step));
  const bool was_planning = destination_->is_planning();
  TRY(sink_->on_block({&step, found, fresh, first}));
  if (!was_planning && destination_->is_planning()) {
    blocks_before_ = std::max(blocks_before_, blocks_);
    bytes_before_ = std::max(bytes_before_, walker_->covered().bytes);
  }
  if (first && !ipld::is_identity(step.cid) && !(resumed_ && step.replayed)) ++blocks_;
  if (first && fresh == nullptr && !ipld::is_identity(step.cid)) held_bytes_ += found.size;
  note_total(step, found);
  return guard(walker_->supply(found.view(), found.size));
}

Result<bool> LocalWalk::is_first(const ipld::Step& step) {
  // Under one selector state for all, a block repeats exactly when its subtree does.
  const bool new_to_walk =
      wanted_.query.selector->is_whole_dag()
          ? !step.repeat
          : TRY(seen_->add(ipld::SeenKey::of(ipld::seen_block, step.cid.bytes())));
  return new_to_walk && !(resumed_ && TRY(sink_->wrote_earlier(step.cid)));
}

void LocalWalk::note_total(const ipld::Step& step, const storage::Found& found) {
  if (target_reached_ || step.task || step.path_segments < wanted_.path.size()) return;
  target_reached_ = true;
  if (step.replayed || step.filter || !step.selector->is_whole_dag()) return;
  if (const auto size = claimed_size(step.cid, found)) {
    total_bytes_ = saturating_add(walker_->covered().bytes, *size);
  }
}

Result<void> LocalWalk::skip_missing(std::string reason, ErrorCode code) {
  const ipld::Step& step = *walker_->step();
  if (step.depth == 0 || step.replayed) {
    return fail(code, "{} {} was not found{}{}", step.depth == 0 ? "the root" : "block",
                step.cid.to_string(), reason.empty() ? "" : ": ", reason);
  }
  TRY(sink_->on_gap(step));
  if (TRY(seen_->add(ipld::SeenKey::of(ipld::seen_missing, step.cid.bytes()))) &&
      ++missing_.count <= limits::missing_links_listed) {
    missing_.links.push_back({step.cid, walker_->path(), std::move(reason)});
  }
  return guard(walker_->skip_missing());
}

Result<void> LocalWalk::guard(Result<void> walked) {
  if (!walked) walker_failed_ = true;
  return walked;
}

Result<bool> LocalWalk::next_walk() {
  if (needs_check_) {
    TRY(restart());
    return true;
  }
  if (!target_reached_ && walker_->reach() < wanted_.path.size() && missing_.count == 0) {
    return fail(ErrorCode::not_found, "the path was not found: there is no {} under {}",
                quote(wanted_.path[walker_->reach()]),
                walker_->reach() == 0 ? wanted_.root.to_string()
                                      : quote(wanted_.path[walker_->reach() - 1]));
  }
  if (destination_->is_planning() && TRY(destination_->accept_plan())) {
    TRY(begin(nullptr));
    return true;
  }
  TRY(sink_->finish());
  finished_ = true;
  return false;
}

void LocalWalk::update_checkpoint() {
  const ipld::Step* step = walker_ && !walker_failed_ ? walker_->step() : nullptr;
  // On the way to a checkpoint, that checkpoint still holds.
  if (step != nullptr && step->replayed) return;
  checkpoint_.clear();
  if (step == nullptr || step->depth == 0 || destination_->is_planning()) return;
  const ipld::Cursor cursor = walker_->cursor();
  if (!cursor.links.empty() && sink_->needs_ancestors()) return;
  checkpoint_ =
      Checkpoint{cursor, blocks_, total_bytes_, needs_check_ || missing_.count > 0, has_overlap_}
          .encode();
}

Result<void> LocalWalk::save() {
  update_checkpoint();
  return destination_->save(checkpoint_);
}

Outcome LocalWalk::close(std::optional<Error> error) {
  if (opened_) {
    update_checkpoint();
    auto closed = destination_->close(checkpoint_, finished_);
    if (closed && finished_) closed = destination_->conclude(progress().bytes, missing_.count == 0);
    if (!closed && !error) error = closed.error();
  }
  Outcome outcome{Outcome::Status::completed, progress(), std::move(missing_), std::move(error)};
  if (opened_) destination_->report(outcome);
  if (outcome.error) {
    const bool stopped = outcome.error->code == ErrorCode::interrupted;
    outcome.status = stopped ? Outcome::Status::interrupted : Outcome::Status::failed;
    return outcome;
  }
  Progress& progress = outcome.progress;
  progress.checked_bytes.reset();
  progress.blocks = blocks_;
  if (outcome.missing.count == 0) progress.total_bytes = progress.bytes;
  if (outcome.missing.count + outcome.skipped.count > 0) outcome.status = Outcome::Status::partial;
  return outcome;
}

Progress LocalWalk::progress() const {
  // What a walk has only planned is yet to be fetched.
  const bool counts = walker_ && (finished_ || !destination_->is_planning());
  const std::uint64_t covered = counts ? walker_->covered().bytes : 0;
  Progress progress{.blocks = std::max(counts ? blocks_ : 0, blocks_before_),
                    .bytes = std::max(covered, bytes_before_)};
  if (total_bytes_ >= progress.bytes) progress.total_bytes = total_bytes_;
  if (covered < bytes_before_) progress.checked_bytes = covered;
  return progress;
}

}  // namespace dagferry::fetch
