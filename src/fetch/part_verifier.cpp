#include "fetch/part_verifier.hpp"

#include <cmath>

namespace dagferry::fetch {
namespace {

// A source that cannot skip repeats may walk them for ever.
constexpr std::size_t part_idle_entries_max = 4096;
constexpr double speed_half_life_seconds = 2;

}  // namespace

double PartVerifier::Load::bytes_per_second() const {
  constexpr double seconds_min = 0.05;
  return recent_bytes / std::max(recent_seconds, seconds_min);
}

PartVerifier::PartVerifier(storage::BlockKeeper& store, std::unique_ptr<ipld::SeenSet> seen,
                           MissingBlocks& missing, ActionQueue& actions, bool skips_leaves)
    : seen_(std::move(seen)),
      missing_(&missing),
      actions_(&actions),
      buffer_(store),
      wants_(buffer_, *seen_, missing, skips_leaves) {}

void PartVerifier::begin_slice(Instant now) {
  const double seconds = now_ == never ? 0 : std::chrono::duration<double>(now - now_).count();
  const double kept = std::exp2(-seconds / speed_half_life_seconds);
  now_ = now;
  loads_.resize(actions_->sources().size());
  for (Load& load : loads_) {
    if (load.parts == 0) continue;
    load.recent_bytes *= kept;
    load.recent_seconds = load.recent_seconds * kept + seconds;
  }
}

void PartVerifier::push(std::variant<Blocks, Ended> event) {
  if (std::holds_alternative<Blocks>(event)) ++buffered_;
  events_.push_back(std::move(event));
}

Result<bool> PartVerifier::work_towards(const ipld::Walker& walker) {
  awaited_ = walker.step()->cid;
  if (TRY(wants_.explore())) return true;
  WantList::Want* want = wants_.find(awaited_);
  if (want == nullptr && is_seeded_ && wants_.doubt_held_blocks()) return true;
  if (want == nullptr) {
    // The block may be one that was here when the want list looked, or that it had no room for.
    const bool only_step = wants_.size() > 0 && is_seeded_;
    is_seeded_ = is_seeded_ || !walker.step()->replayed;
    TRY(wants_.seed(walker, only_step));
    return true;
  }
  if (want->lacked_by != 0) {
    TRY(give_up_if_lacked(*want));
    if (wants_.find(awaited_) == nullptr) return true;
  }
  return take_next();
}

Result<bool> PartVerifier::work_ahead() {
  awaited_ = {};
  if (TRY(wants_.explore())) return true;
  // With a fuller buffer, the sources are to wait for our disk.
  return buffer_.bytes() < ReorderBuffer::bytes_max / 2 ? take_next() : false;
}

Result<bool> PartVerifier::take_next() {
  if (events_.empty()) return false;
  const RequestId request =
      std::visit([](const auto& event) { return event.request; }, events_.front());
  const Blocks* blocks = std::get_if<Blocks>(&events_.front());
  if (const auto open = parts_.find(request); open != parts_.end()) {
    Part& part = open->second;
    part.heard = now_;
    if (blocks == nullptr) {
      TRY(take_end(std::get<Ended>(events_.front()), Part(part)));
    } else if (entries_taken_ < blocks->entries.size()) {
      TRY(take_entry(*blocks, part, blocks->entries[entries_taken_++]));
      return true;
    } else if (!wants_.awaits(request)) {
      actions_->cancel(request, !part.is_subtree && part.has_answer);
      close(request);
    }
  }
  if (blocks != nullptr) --buffered_;
  entries_taken_ = 0;
  events_.pop_front();
  return true;
}

Result<void> PartVerifier::take_entry(const Blocks& blocks, Part& part, const Entry& entry) {
  const RequestId request = blocks.request;
  WantList::Want* want = wants_.find(entry.cid);
  Load& load = loads_[part.source];
  if (want != nullptr && entry.block) {
    const std::size_t size = entry.block->data().size();
    const std::uint64_t as_expected = std::min<std::uint64_t>(size, part.expected_bytes);
    part.expected_bytes -= as_expected;
    load.expected_bytes -= as_expected;
    load.recent_bytes += static_cast<double>(size);
    part.idle_entries = 0;
    part.has_answer = true;
    actions_->count_new_block(part.source, size);
    actions_->record_block(entry.cid, size);
    TRY(buffer_.put(*entry.block, entry.cid == awaited_));
    return wants_.arrive(*entry.block, part.is_subtree ? request : 0);
  }
  if (want != nullptr && (want->link.request == request || entry.cid == part.root)) {
    if (entry.kind == Entry::Kind::missing) {
      part.has_answer = true;
      return note_lack(*want, request, part.source, blocks.why_missing);
    }
    if (entry.cid != part.root) {
      // It may be a repeat of a block that we had no use for the first time.
      wants_.unassign(*want);
      return {};
    }
    TRY(ipld::check_hash_supported(entry.cid));
    report_fault(part.source, bad_block_error(entry.cid));
    return {};
  }
  const bool is_unordered =
      part.is_subtree && !part.has_answer && wants_.find(part.root) != nullptr;
  if (!is_unordered && ++part.idle_entries <= part_idle_entries_max) return {};
  if (is_unordered || part.has_answer) {
    load.is_ordered = load.is_ordered && !is_unordered;
    actions_->cancel(request);
    close(request);
  } else {
    report_fault(part.source, {ErrorCode::protocol, "it sends blocks that we did not ask for"});
  }
  return {};
}

Result<void> PartVerifier::take_end(const Ended& ended, const Part& part) {
  close(ended.request);
  WantList::Want* unanswered = part.has_answer ? nullptr : wants_.find(part.root);
  if (unanswered == nullptr || ended.how == Ended::How::dropped) return {};
  if (ended.how != Ended::How::given_up)
    return note_lack(*unanswered, ended.request, part.source, ended.why_missing);
  report_fault(part.source, ended.why_missing.value_or(Error()));
  return {};
}

Result<void> PartVerifier::note_lack(WantList::Want& want, RequestId request, SourceId source,
                                     const std::optional<Error>& why) {
  missing_->explain(want.link.edge.cid, why);
  want.lacked_by |= std::uint64_t{1} << source;
  if (want.link.request == request) wants_.unassign(want);
  return give_up_if_lacked(want);
}

// A block that the others lack waits for a source that may come back.
Result<void> PartVerifier::give_up_if_lacked(WantList::Want& want) {
  const SourceStates& sources = actions_->sources();
  for (SourceId id = 0; id < sources.size(); ++id) {
    if (!want.is_lacked_by(id) && !sources[id].is_gone()) return {};
  }
  const Cid cid = want.link.edge.cid;
  wants_.remove(cid);
  return missing_->add(cid);
}

RequestId PartVerifier::add(SourceId source, Request request) {
  Part part{
      source, request.root, std::holds_alternative<Subtree>(request.shape), request.expected_bytes,
      now_,   now_};
  ++loads_[source].parts;
  loads_[source].expected_bytes += request.expected_bytes;
  const RequestId id = actions_->request(source, std::move(request));
  parts_.emplace(id, std::move(part));
  wants_.open_request(id);
  return id;
}

void PartVerifier::report_fault(SourceId source, Error error) {
  cancel(source);
  actions_->report_fault(source, std::move(error));
}

void PartVerifier::cancel(std::optional<SourceId> source) {
  for (auto next = parts_.begin(); next != parts_.end();) {
    const auto& [request, part] = *next++;
    if (source && part.source != *source) continue;
    actions_->cancel(request);
    close(request);
  }
}

void PartVerifier::close(RequestId request) {
  const auto closed = parts_.extract(request);
  Load& load = loads_[closed.mapped().source];
  --load.parts;
  load.expected_bytes -= closed.mapped().expected_bytes;
  wants_.close_request(request);
}

}  // namespace dagferry::fetch
