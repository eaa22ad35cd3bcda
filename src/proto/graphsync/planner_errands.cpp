// The Planner's choices: what to ask for, and of whom.
#include <cmath>

#include "proto/graphsync/planner.hpp"

namespace dagferry::graphsync {
namespace {

using std::chrono::milliseconds;

// With less than this here, it is quicker to fetch it again.
constexpr std::uint64_t overlap_bytes_min = 32 << 10;
constexpr std::size_t blocks_per_look = 4;
// What a first fetch may get twice, because a stream follows the look.
constexpr std::size_t looked_bytes_max = 256 << 10;

// What may be in the basket or on its way.
constexpr std::uint64_t window_bytes = Basket::bytes_max / 4 * 3;
// Each of several sources is given this long's worth of work, so that all end together.
constexpr double backlog_seconds = 0.5;
constexpr double backlog_bytes_min = 2 << 20;
constexpr std::uint64_t piece_bytes_max = 4 << 20;
// Where links have no sizes, a DAG is split until each source has this many pieces.
constexpr std::size_t pieces_per_source = 16;
constexpr std::size_t split_depth_max = 8;
// Looked at in one go, if their sources are busy.
constexpr std::size_t passed_over_max = 1024;

constexpr Duration patience_min = milliseconds(500);
constexpr Duration bench_time_min = milliseconds(2000);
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

double Planner::Source::speed() const {
  constexpr double seconds_min = 0.05;
  return recent_bytes / std::max(recent_seconds, seconds_min);
}

void Planner::dispatch(const Cid* awaited) {
  wake_at_ = never;
  if (given_up_) return;
  if (stage_ == Stage::looking) look();
  if (stage_ == Stage::looking || given_up_) return;
  Frontier::Want* want = awaited != nullptr ? frontier_.find(*awaited) : nullptr;
  if (want != nullptr && want->link.errand == 0) {
    if (const auto source = choose(*want, true)) ask(*want, *source, takes_subtree(want->link));
  }
  share_out();
  if (want != nullptr && want->link.errand != 0) relieve_slow_source(*want);
}

void Planner::look() {
  if (setup_.has_overlap || setup_.held_bytes + frontier_.held_bytes() >= overlap_bytes_min) {
    stage_ = Stage::overlap;
    frontier_.let_hope_fade();
    return;
  }
  if (frontier_.is_exploring()) return;
  if (!open_.empty()) {
    Frontier::Want* first = frontier_.find(open_.begin()->second.root);
    if (first != nullptr && first->link.errand != 0) relieve_slow_source(*first);
    return;
  }
  std::vector<Frontier::Want*> inner;
  for (const auto& [place, want] : frontier_.unasked()) {
    if (ipld::needs_block(want->link.edge)) inner.push_back(want);
    if (inner.size() == blocks_per_look) break;
  }
  if (looks_left_ == 0 || inner.empty() || basket_.bytes() > looked_bytes_max) {
    stage_ = Stage::no_overlap;
    given_up_ = setup_.can_stream;
    return;
  }
  for (Frontier::Want* want : inner) {
    if (const auto source = choose(*want, true)) ask(*want, *source, false);
  }
  if (open_.empty()) return;
  --looks_left_;
  wake_at_ = setup_.can_stream ? never : now_ + patience_min;
}

void Planner::share_out() {
  std::uint64_t booked = basket_.bytes();
  for (const Source& source : sources_) booked += source.expected_bytes;
  const auto& unasked = frontier_.unasked();
  std::size_t passed_over = 0;
  for (auto next = unasked.begin(); next != unasked.end() && !given_up_;) {
    Frontier::Want& want = *(next++)->second;
    const bool for_subtree = takes_subtree(want.link);
    const std::uint64_t bytes = expected_bytes_of(want.link.edge, for_subtree);
    // More links would only be dropped, but leaves make room.
    if (booked + bytes > window_bytes ||
        (frontier_.is_crowded() && ipld::needs_block(want.link.edge) && !open_.empty()))
      return;
    if (const auto source = choose(want, false)) {
      ask(want, *source, for_subtree);
      booked += bytes;
    } else if (want.lacked_by == 0 || ++passed_over == passed_over_max) {
      return;
    }
  }
}

// The walk waits on this source while another has nothing to do.
void Planner::relieve_slow_source(Frontier::Want& awaited) {
  const Open& open = open_.at(awaited.link.errand);
  Source& slow = sources_[open.source];
  for (SourceId id = 0; id < sources_.size(); ++id) {
    const Source& idle = sources_[id];
    if (!idle.is_up() || idle.errands > 0 || (awaited.lacked_by >> id & 1U) != 0) continue;
    // An equal source would take as long over the same backlog.
    const double its_seconds =
        idle.speed() > 0 ? static_cast<double>(slow.expected_bytes) / idle.speed() : 0;
    const Duration patience = std::max<Duration>(
        patience_min, milliseconds(std::lround(std::min(2000 * its_seconds, 1e7))));
    const Instant since = idle.speed() > 2 * slow.speed() ? open.started : open.heard;
    const Instant due = std::max(since + patience * (1U << awaited.moves), idle.benched_until);
    if (due > now_) {
      wake_at_ = std::min(wake_at_, due);
      continue;
    }
    awaited.moves = std::min<std::uint8_t>(awaited.moves + 1, doublings_max);
    slow.benched_until = now_ + bench_time_min * (1U << slow.benchings);
    slow.benchings = std::min<std::uint8_t>(slow.benchings + 1, doublings_max);
    close_all_of(open.source);
    ask(awaited, id, takes_subtree(awaited.link));
    wake_at_ = now_;
    return;
  }
}

bool Planner::has_room(const Source& source) const {
  if (source.errands >= std::min(source.errands_max, source.state.errands_max)) return false;
  return sources_.size() == 1 || static_cast<double>(source.expected_bytes) <
                                     std::max(backlog_bytes_min, source.speed() * backlog_seconds);
}

// The one that would be done first.
std::optional<SourceId> Planner::choose(const Frontier::Want& want, bool is_urgent) const {
  const auto may_have = [&](SourceId id) {
    return sources_[id].is_up() && (want.lacked_by >> id & 1U) == 0;
  };
  const auto is_benched = [this](SourceId id) { return sources_[id].benched_until > now_; };
  bool has_choice = false;
  for (SourceId id = 0; id < sources_.size(); ++id)
    has_choice = has_choice || (may_have(id) && !is_benched(id));

  std::optional<SourceId> best;
  double best_seconds = 0;
  for (SourceId id = 0; id < sources_.size(); ++id) {
    const Source& source = sources_[id];
    if (!may_have(id) || (has_choice && is_benched(id))) continue;
    const bool must_take = is_urgent && source.errands < source.errands_max;
    if (!has_room(source) && !must_take) continue;
    const double seconds = static_cast<double>(source.expected_bytes) /
                           std::max(source.speed(), backlog_bytes_min / backlog_seconds);
    if (best && seconds >= best_seconds) continue;
    best = id;
    best_seconds = seconds;
  }
  return best;
}

bool Planner::takes_subtree(const Frontier::Link& link) const {
  const ipld::Edge& edge = link.edge;
  if (!ipld::needs_block(edge) || !edge.selector || !edge.selector->is_whole_dag()) return false;
  if (setup_.skips_leaves) return false;
  if (stage_ != Stage::no_overlap && link.hope > 0) return false;
  if (sources_.size() == 1 || !link.has_all_turns) return true;
  if (edge.claimed_bytes != 0) return edge.claimed_bytes <= piece_bytes_max;
  return frontier_.size() >= pieces_per_source * sources_.size() ||
         link.place.turns.size() >= split_depth_max;
}

void Planner::ask(Frontier::Want& want, SourceId source, bool for_subtree) {
  const Frontier::Link& link = want.link;
  if (setup_.needs_paths && !link.has_all_turns) {
    given_up_ = true;
    return;
  }
  Errand errand{++*last_errand_, source, link.edge.cid,
                for_subtree ? sources_[source].reach_max : Errand::Reach::block};
  if (setup_.needs_paths) errand.path = link.place.turns;
  const std::uint64_t bytes = expected_bytes_of(link.edge, for_subtree);
  open_.emplace(errand.id, Open{source, errand.root, errand.reach, bytes, now_, now_});
  ++sources_[source].errands;
  sources_[source].expected_bytes += bytes;
  frontier_.assign(want, errand.id);
  news_.errands.push_back(std::move(errand));
}

}  // namespace dagferry::graphsync
