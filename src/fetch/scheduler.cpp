#include "fetch/scheduler.hpp"

#include <cmath>
#include <ranges>

namespace dagferry::fetch {
namespace {

using std::chrono::milliseconds;

// A source that takes one request at a time needs a round trip for each hole. Past this many, one
// stream is quicker.
constexpr std::size_t serial_parts_max = 256;
// Keeps the request under 4 KiB.
constexpr std::size_t links_per_stream = 48;
constexpr std::uint64_t fruitless_streams_max = 3;
constexpr std::uint64_t idle_entries_min = 256;

// Round trips that a first fetch can lose to the search for an earlier version.
constexpr std::size_t probes_max = 6;
constexpr std::size_t blocks_per_probe = 4;
// What a first fetch may get twice, because a stream follows the probes.
constexpr std::size_t probed_bytes_max = 256 << 10;

// What may be in the reorder buffer or on its way.
constexpr std::uint64_t window_bytes = ReorderBuffer::bytes_max / 4 * 3;
// Each of several sources is given this long's worth of work, so that all end together.
constexpr double backlog_seconds = 0.5;
constexpr double backlog_bytes_min = 2 << 20;
constexpr std::uint64_t part_bytes_max = 4 << 20;
// Where links have no sizes, a DAG is split until each source has this many parts.
constexpr std::size_t parts_per_source = 16;
constexpr std::size_t split_depth_max = 8;
// Wants that are looked at in one go, if the sources that have them are busy.
constexpr std::size_t passed_over_max = 1024;

constexpr Duration patience_min = milliseconds(500);
constexpr Duration penalty_time_min = milliseconds(2000);
constexpr std::uint8_t doublings_max = 10;

std::uint64_t expected_bytes_of(const ipld::Edge& edge, bool for_subtree) {
  constexpr std::uint64_t chunk_bytes = 1 << 20;
  constexpr std::uint64_t node_bytes = 16 << 10;
  const std::uint64_t claimed = std::min(edge.claimed_bytes, window_bytes);
  if (for_subtree) return claimed != 0 ? claimed : chunk_bytes;
  // A link without a name may lead to a leaf, whatever its codec.
  const bool is_leaf = edge.cid.codec() == ipld::codec::raw || edge.label.empty();
  return is_leaf && claimed != 0 && claimed <= 2 * chunk_bytes ? claimed : node_bytes;
}

}  // namespace

void Scheduler::begin_walk(bool may_hold_others) {
  overlap_ = Overlap::unknown;
  probes_left_ = may_hold_others && !walk_->is_resumed() ? probes_max : 0;
  prefers_stream_ = needs_stream_ = has_streamed_ = false;
  parts_requested_ = 0;
}

std::size_t Scheduler::usable_sources() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(actions_->sources(), &SourceState::is_usable));
}

std::optional<SourceId> Scheduler::streaming_source() const {
  const SourceStates& sources = actions_->sources();
  const auto first = std::ranges::find_if(sources, &SourceState::is_usable);
  if (usable_sources() != 1 || !first->capabilities.streams || first->is_on_trial)
    return std::nullopt;
  return first - sources.begin();
}

bool Scheduler::has_outgrown_stream(SourceId streaming) const {
  const SourceStates& sources = actions_->sources();
  return sources[streaming].capabilities.blocks &&
         std::ranges::count_if(
             sources, [](const SourceState& one) { return one.is_up() && one.is_usable(); }) > 1;
}

// Once in a walk, at the first block that it lacks.
void Scheduler::guess_overlap() {
  if (walk_->has_overlap() || walk_->expects_holes() || walk_->destination().is_planning() ||
      walk_->wanted().filter) {
    overlap_ = Overlap::some;
    return;
  }
  // A stream that was interrupted goes on as one, and nothing is known of what lies under the root.
  prefers_stream_ =
      streaming_source() && (walk_->is_resumed() || walk_->wanted().start ||
                             (walk_->walker().step()->depth == 0 && probes_left_ == 0));
  overlap_ = prefers_stream_ ? Overlap::none : Overlap::probing;
}

bool Scheduler::chooses_stream() {
  if (overlap_ == Overlap::unknown) guess_overlap();
  const std::optional<SourceId> source = streaming_source();
  if (!source) return false;
  const Capabilities& capabilities = actions_->sources()[*source].capabilities;
  if (!capabilities.blocks || needs_stream_) return true;
  if (walk_->wanted().filter) return false;
  const bool fills_holes = walk_->expects_holes() && parts_requested_ < serial_parts_max;
  const bool is_quicker = capabilities.in_flight_max == 1 ? !fills_holes : prefers_stream_;
  return is_quicker && (can_stream_rest(capabilities) || can_stream_links(capabilities));
}

bool Scheduler::can_stream_rest(const Capabilities& source) const {
  const ipld::Walker& walker = walk_->walker();
  if (has_streamed_ || walker.step()->replayed) return false;
  // Without a cursor, the place is given as a number of loads, which a guided walk does not know.
  if (walk_->wanted().start && !(sends_cursors_ && source.cursors)) return false;
  // A walk that the source cuts short counts its loads differently from ours.
  if (source.depth_max != 0 && walk_->wanted().query.selector->is_whole_dag() &&
      std::cmp_greater_equal(walker.reach(), source.depth_max))
    return false;
  return walker.has_short_path() || walker.upcoming_links(1).empty();
}

bool Scheduler::can_stream_links(const Capabilities& source) const {
  const ipld::Walker& walker = walk_->walker();
  return !has_streamed_ && sends_cursors_ && source.cursors && source.blocks &&
         !source.needs_paths && source.depth_max == 0 && !walker.step()->replayed &&
         !walker.has_short_path() && !walker.upcoming_links(1).empty();
}

Result<std::optional<StreamVerifier::Plan>> Scheduler::plan_stream() {
  const SourceId id = streaming_source().value_or(0);
  const SourceState& source = actions_->sources()[id];
  if (!source.is_up()) return std::nullopt;
  const ipld::Walker& walker = walk_->walker();
  const ipld::Step& step = *walker.step();
  idle_entries_ = 0;
  if (can_stream_links(source.capabilities)) {
    const ipld::Cursor start{.links = walker.upcoming_links(links_per_stream),
                             .covered = walker.covered()};
    return StreamVerifier::Plan{id, step.cid, {ipld::Query::whole_dag(), start}};
  }
  if (++fruitless_streams_ > fruitless_streams_max) {
    return fail(ErrorCode::peer_failed, "the peer's walk does not get to block {}",
                step.cid.to_string());
  }
  has_streamed_ = true;
  const Wanted& wanted = walk_->wanted();
  StreamVerifier::Plan plan{id, wanted.root, {wanted.query}};
  if (source.capabilities.depth_max != 0 && wanted.query.selector->is_whole_dag())
    plan.walk.query = ipld::Query::whole_dag(source.capabilities.depth_max);
  if (step.replayed) return plan;
  if (step.depth > 0 && sends_cursors_ && source.capabilities.cursors && walker.has_short_path())
    plan.walk.start = walker.cursor();
  if (!wanted.start) plan.walk.skip_first = std::min(walker.covered().loads, skip_max_);
  plan.needs_start = wanted.start && plan.walk.start;
  return plan;
}

void Scheduler::on_stream_dropped() {
  has_streamed_ = false;
  fruitless_streams_ = 0;
}

// Our count of loads can be above the source's, if we hold blocks under a link that it lacks, or if
// it now has a block that was missing when we passed it.
void Scheduler::on_skipped_too_much(std::uint64_t index) {
  skip_max_ = index - 1;
  on_stream_dropped();
}

// A source that cannot skip repeats walks each again, which can take for ever. We then request the
// links that are left as parts, and lose patience sooner with the next stream.
bool Scheduler::on_idle_entry() {
  if (++idle_entries_ <= idle_entries_max_) return true;
  idle_entries_max_ = std::max(idle_entries_max_ / 4, idle_entries_min);
  has_streamed_ = true;
  return false;
}

Instant Scheduler::dispatch(PartVerifier& parts, const Cid* awaited, Instant now) {
  parts_ = &parts;
  now_ = now;
  wake_at_ = never;
  penalties_.resize(actions_->sources().size());
  if (overlap_ == Overlap::probing && !has_use_for_probes())
    overlap_ = probes_left_ > 0 ? Overlap::some : Overlap::none;
  if (overlap_ == Overlap::probing) probe();
  if (overlap_ == Overlap::probing) return wake_at_;
  if (awaited != nullptr ? chooses_stream()
                         : prefers_stream_ && !has_streamed_ && streaming_source())
    return never;
  if (overlap_ == Overlap::some) {
    walk_->note_overlap();
    parts.wants().limit_probing();
  }
  Want* want = awaited != nullptr ? parts.wants().find(*awaited) : nullptr;
  if (want != nullptr && want->link.request == 0) {
    if (const auto source = choose_source(*want, true))
      request(*want, *source, takes_subtree(want->link, *source));
  }
  if (actions_->has_search()) search_and_try(want);
  share_out();
  if (want != nullptr && want->link.request != 0) relieve_slow_source(*want);
  return wake_at_;
}

// Single blocks are never fetched needlessly, and a search's sources come too late for probes.
bool Scheduler::has_use_for_probes() const {
  return !actions_->has_search() &&
         std::ranges::any_of(actions_->sources(), [](const SourceState& one) {
           return one.is_usable() && (one.capabilities.subtrees || one.capabilities.streams);
         });
}

void Scheduler::search_and_try(const Want* awaited) {
  const SourceStates& sources = actions_->sources();
  const auto needs_search = [&](const Want* want) {
    return want != nullptr &&
           std::ranges::none_of(std::views::iota(0UZ, sources.size()),
                                [&](SourceId id) { return may_have(id, *want); });
  };
  for (SourceId id = 0; id < sources.size(); ++id) {
    const bool is_search = sources[id].capabilities.searches;
    if (is_search && parts_->load(id).parts > 0 && !needs_search(parts_->wants().find(sought_)))
      parts_->cancel(id);
    if (awaited == nullptr || !sources[id].is_up() || parts_->load(id).parts > 0 ||
        awaited->is_lacked_by(id) || !(is_search ? needs_search(awaited) : sources[id].is_on_trial))
      continue;
    if (is_search) sought_ = awaited->link.edge.cid;
    parts_->add(id, {.root = awaited->link.edge.cid});
  }
}

bool Scheduler::may_have(SourceId source, const Want& want) const {
  const SourceState& state = actions_->sources()[source];
  return state.is_ready() && state.capabilities.blocks && !want.is_lacked_by(source);
}

void Scheduler::probe() {
  WantList& wants = parts_->wants();
  if (walk_->held_bytes() + wants.held_bytes() >= WantList::overlap_bytes_min) {
    overlap_ = Overlap::some;
    return;
  }
  if (wants.is_exploring()) return;
  if (!parts_->parts().empty()) {
    Want* first = wants.find(parts_->parts().begin()->second.root);
    if (first != nullptr && first->link.request != 0) relieve_slow_source(*first);
    return;
  }
  std::vector<Want*> inner;
  for (const auto& [place, want] : wants.unrequested()) {
    if (ipld::needs_block(want->link.edge)) inner.push_back(want);
    if (inner.size() == blocks_per_probe) break;
  }
  if (probes_left_ == 0 || inner.empty() || parts_->buffer().bytes() > probed_bytes_max) {
    overlap_ = Overlap::none;
    prefers_stream_ = streaming_source().has_value();
    return;
  }
  for (Want* want : inner) {
    if (const auto source = choose_source(*want, true)) request(*want, *source, false);
  }
  if (parts_->parts().empty()) return;
  --probes_left_;
  if (usable_sources() > 1) wake_at_ = now_ + patience_min;
}

void Scheduler::share_out() {
  const WantList& wants = parts_->wants();
  std::uint64_t booked = parts_->buffer().bytes();
  for (SourceId id = 0; id < penalties_.size(); ++id) booked += parts_->load(id).expected_bytes;
  std::size_t passed_over = 0;
  for (auto next = wants.unrequested().begin();
       next != wants.unrequested().end() && !needs_stream_;) {
    Want& want = *(next++)->second;
    // A full want list would drop an inner block's links, whereas a leaf makes room in it.
    if (wants.is_full() && ipld::needs_block(want.link.edge) && !parts_->parts().empty()) return;
    const std::optional<SourceId> source = choose_source(want, false);
    if (!source) {
      if (want.lacked_by == 0 || ++passed_over == passed_over_max) return;
      continue;
    }
    const bool for_subtree = takes_subtree(want.link, *source);
    booked += expected_bytes_of(want.link.edge, for_subtree);
    if (booked > window_bytes) return;
    request(want, *source, for_subtree);
  }
}

// The walk waits on one source while another has nothing to do.
void Scheduler::relieve_slow_source(Want& awaited) {
  const PartVerifier::Part& part = parts_->parts().at(awaited.link.request);
  const PartVerifier::Load& slow = parts_->load(part.source);
  for (SourceId id = 0; id < penalties_.size(); ++id) {
    const PartVerifier::Load& idle = parts_->load(id);
    if (!may_have(id, awaited) || idle.parts > 0) continue;
    // An equal source would take as long over the same backlog.
    const double speed = idle.bytes_per_second();
    const double its_seconds = speed > 0 ? static_cast<double>(slow.expected_bytes) / speed : 0;
    const Duration patience = std::max<Duration>(
        patience_min, milliseconds(std::lround(std::min(2000 * its_seconds, 1e7))));
    const Instant since = speed > 2 * slow.bytes_per_second() ? part.started : part.heard;
    const Instant due = std::max(since + patience * (1U << awaited.moves), penalties_[id].until);
    if (due > now_) {
      wake_at_ = std::min(wake_at_, due);
      continue;
    }
    awaited.moves = std::min<std::uint8_t>(awaited.moves + 1, doublings_max);
    Penalty& penalty = penalties_[part.source];
    penalty.until = now_ + penalty_time_min * (1U << penalty.count);
    penalty.count = std::min<std::uint8_t>(penalty.count + 1, doublings_max);
    parts_->cancel(part.source);
    request(awaited, id, takes_subtree(awaited.link, id));
    wake_at_ = now_;
    return;
  }
}

// The one that would be done first.
std::optional<SourceId> Scheduler::choose_source(const Want& want, bool is_urgent) const {
  const SourceStates& sources = actions_->sources();
  const auto is_penalized = [this](SourceId id) { return penalties_[id].until > now_; };
  bool has_choice = false;
  for (SourceId id = 0; id < sources.size(); ++id)
    has_choice = has_choice || (may_have(id, want) && !is_penalized(id));

  std::optional<SourceId> best;
  double best_seconds = 0;
  for (SourceId id = 0; id < sources.size(); ++id) {
    const PartVerifier::Load& load = parts_->load(id);
    if (!may_have(id, want) || (has_choice && is_penalized(id)) ||
        load.parts >= sources[id].capabilities.in_flight_max)
      continue;
    const double seconds = static_cast<double>(load.expected_bytes) /
                           std::max(load.bytes_per_second(), backlog_bytes_min / backlog_seconds);
    const bool has_room = is_urgent || seconds < backlog_seconds || usable_sources() == 1;
    if (!has_room || (best && seconds >= best_seconds)) continue;
    best = id;
    best_seconds = seconds;
  }
  return best;
}

bool Scheduler::takes_subtree(const WantList::Link& link, SourceId source) const {
  const ipld::Edge& edge = link.edge;
  if (!actions_->sources()[source].capabilities.subtrees || !parts_->load(source).is_ordered)
    return false;
  if (!ipld::needs_block(edge) || !edge.selector || !edge.selector->is_whole_dag()) return false;
  if (walk_->destination().is_planning() || edge.filter) return false;
  const std::optional<SourceId> only = streaming_source();
  if (only && actions_->sources()[*only].capabilities.in_flight_max == 1) return true;
  if (overlap_ != Overlap::none && link.probe_depth > 0) return false;
  if ((usable_sources() == 1 && !actions_->has_search()) || !link.has_path) return true;
  if (edge.claimed_bytes != 0) return edge.claimed_bytes <= part_bytes_max;
  return parts_->wants().size() >= parts_per_source * usable_sources() ||
         link.place.path.size() >= split_depth_max;
}

void Scheduler::request(Want& want, SourceId source, bool for_subtree) {
  const WantList::Link& link = want.link;
  const Capabilities& capabilities = actions_->sources()[source].capabilities;
  if (capabilities.needs_paths && !link.has_path) {
    needs_stream_ = true;
    return;
  }
  Request request{.root = link.edge.cid,
                  .expected_bytes = expected_bytes_of(link.edge, for_subtree),
                  .is_probe = overlap_ == Overlap::probing};
  if (for_subtree) request.shape = Subtree{};
  if (capabilities.needs_paths) request.path = link.place.path;
  ++parts_requested_;
  parts_->wants().assign(want, parts_->add(source, std::move(request)));
}

}  // namespace dagferry::fetch
