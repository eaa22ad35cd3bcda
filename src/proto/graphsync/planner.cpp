// The Planner's intake: what its sources deliver, lack or refuse.
#include "proto/graphsync/planner.hpp"

#include <cmath>

#include "proto/graphsync/leg_planner.hpp"

namespace dagferry::graphsync {
namespace {

// Round trips that a first fetch can lose to the look for an earlier version.
constexpr std::size_t looks_max = 6;
// A responder that cannot skip repeats may walk them for ever.
constexpr std::size_t errand_idle_entries_max = 4096;
constexpr double speed_half_life_seconds = 2;

}  // namespace

Planner::Planner(Setup setup, ErrandId& last_errand, storage::BlockKeeper& store,
                 std::unique_ptr<ipld::SeenSet> seen, ipld::SeenSet& missing)
    : setup_(setup),
      last_errand_(&last_errand),
      seen_(std::move(seen)),
      missing_(&missing),
      basket_(store),
      frontier_(basket_, *seen_, missing, setup.skips_leaves),
      looks_left_(setup.looks_first ? looks_max : 0) {}

void Planner::update(const std::vector<SourceState>& states, Instant now) {
  const double seconds = now_ == never ? 0 : std::chrono::duration<double>(now - now_).count();
  const double kept = std::exp2(-seconds / speed_half_life_seconds);
  now_ = now;
  sources_.resize(states.size());
  for (SourceId id = 0; id < states.size(); ++id) {
    Source& source = sources_[id];
    source.state = states[id];
    if (source.errands == 0) continue;
    source.recent_bytes *= kept;
    source.recent_seconds = source.recent_seconds * kept + seconds;
  }
}

Result<bool> Planner::work_towards(const ipld::Walker& walker) {
  awaited_ = walker.step()->cid;
  if (TRY(frontier_.explore())) return true;
  Frontier::Want* want = frontier_.find(awaited_);
  if (want == nullptr) {
    // The block may be one that was there when the frontier looked, or that it had no room for.
    const bool only_step = frontier_.size() > 0 && seeded_;
    seeded_ = seeded_ || !walker.step()->replayed;
    TRY(frontier_.seed(walker, only_step));
    return true;
  }
  if (want->lacked_by != 0) {
    TRY(give_up_if_lacked(*want));
    if (frontier_.find(awaited_) == nullptr) return true;
  }
  return take_next();
}

Result<bool> Planner::work_ahead() {
  awaited_ = {};
  if (TRY(frontier_.explore())) return true;
  // Otherwise the sources wait for our disk.
  return basket_.bytes() < Basket::bytes_max / 2 ? take_next() : false;
}

Result<bool> Planner::take_next() {
  if (deliveries_.empty()) return false;
  const Delivery& delivery = deliveries_.front();
  const Response& response = delivery.response;
  if (const auto open = open_.find(delivery.errand); open != open_.end()) {
    open->second.heard = now_;
    if (entries_taken_ < response.entries.size()) {
      TRY(take_entry(open->first, open->second, response.entries[entries_taken_++], response));
      return true;
    }
    if (delivery.failure && delivery.failure->error.code == ErrorCode::disconnected &&
        open->second.has_answer) {
      // That is also how a gateway says that it lacks the next block. Asking for the rest tells.
      close(delivery.errand, false);
    } else if (delivery.failure) {
      set_back(open->second.source, *delivery.failure);
    } else if (is_terminal(response.status)) {
      TRY(finish(delivery.errand, Open(open->second), response));
    } else if (!frontier_.awaits(delivery.errand)) {
      close(delivery.errand, true);
    }
  }
  entries_taken_ = 0;
  deliveries_.pop_front();
  return true;
}

Result<void> Planner::take_entry(ErrandId id, Open& open, const Entry& entry,
                                 const Response& response) {
  Frontier::Want* want = frontier_.find(entry.cid);
  if (want != nullptr && entry.block) {
    const std::size_t size = entry.block->data().size();
    Source& source = sources_[open.source];
    const std::uint64_t as_expected = std::min<std::uint64_t>(size, open.expected_bytes);
    open.expected_bytes -= as_expected;
    source.expected_bytes -= as_expected;
    source.recent_bytes += static_cast<double>(size);
    open.idle_entries = 0;
    open.has_answer = has_gifts_ = true;
    news_.gifts.push_back({open.source, entry.cid, size});
    TRY(basket_.put(*entry.block, entry.cid == awaited_));
    return frontier_.arrive(*entry.block, open.reach == Errand::Reach::block ? 0 : id);
  }
  if (want != nullptr && want->link.errand == id) {
    if (entry.action == Action::missing) {
      open.has_answer = true;
      return note_lack(*want, open.source, response);
    }
    // Under the root, it may be a repeat of a block that we had no use for the first time.
    if (entry.cid != open.root) {
      frontier_.unassign(*want);
      return {};
    }
    TRY(ipld::check_hash_supported(entry.cid));
    set_back(open.source,
             {make_error(ErrorCode::corrupt,
                         "the peer sent no bytes for block {}, or bytes that do not match its hash",
                         entry.cid.to_string())});
    return {};
  }
  // A CAR that does not start at its root cannot be verified as it streams.
  if (open.reach != Errand::Reach::block && !open.has_answer &&
      frontier_.find(open.root) != nullptr) {
    sources_[open.source].reach_max = Errand::Reach::block;
    close(id, true);
    return {};
  }
  if (++open.idle_entries <= errand_idle_entries_max) return {};
  if (open.has_answer) {
    close(id, true);
  } else {
    set_back(open.source,
             {make_error(ErrorCode::protocol, "it sends blocks that we did not ask for")});
  }
  return {};
}

Result<void> Planner::finish(ErrandId id, const Open& open, const Response& response) {
  close(id, false);
  const Status status = response.status;
  Frontier::Want* unanswered = open.has_answer ? nullptr : frontier_.find(open.root);
  if (status < Status::rejected || status == Status::failed_not_found)
    return unanswered != nullptr ? note_lack(*unanswered, open.source, response) : Result<void>();

  Source& source = sources_[open.source];
  const Leg::Refused refusal{status, Reason::find(response.extensions)};
  if (status == Status::rejected && !refusal.reason && open.reach == Errand::Reach::subtree) {
    source.reach_max = std::min(source.reach_max, Errand::Reach::near);
  } else if (status == Status::failed_busy && source.errands > 0) {
    source.errands_max = source.errands;
  } else {
    set_back(open.source, {describe(refusal), status, refusal.reason});
  }
  return {};
}

Result<void> Planner::note_lack(Frontier::Want& want, SourceId source, const Response& response) {
  // A peer that has given nothing may keep its blocks for those who open a channel.
  if (setup_.can_stream && !has_gifts_) {
    given_up_ = true;
    return {};
  }
  if (auto reason = Reason::find(response.extensions))
    news_.reasons.emplace_back(want.link.edge.cid, *std::move(reason));
  want.lacked_by |= std::uint64_t{1} << source;
  frontier_.unassign(want);
  return give_up_if_lacked(want);
}

Result<void> Planner::give_up_if_lacked(Frontier::Want& want) {
  for (SourceId id = 0; id < sources_.size(); ++id) {
    const bool lacks = (want.lacked_by >> id & 1U) != 0;
    if (!lacks && sources_[id].state.link != SourceState::Link::gone) return {};
  }
  const Cid cid = want.link.edge.cid;
  frontier_.give_up(cid);
  return missing_->insert(ipld::SeenKey::of(ipld::seen_missing, cid.bytes()), {});
}

void Planner::set_back(SourceId source, Setback setback) {
  close_all_of(source);
  if (setback.error.code == ErrorCode::interrupted) return;
  // A request under a channel may fare better, and else it gets the peer's full answer.
  if (setup_.can_stream && !may_pass(setback, false)) {
    given_up_ = true;
    return;
  }
  sources_[source].state.link = SourceState::Link::down;
  news_.setbacks.emplace_back(source, std::move(setback));
}

void Planner::close(ErrandId id, bool recall) {
  const auto closed = open_.extract(id);
  Source& source = sources_[closed.mapped().source];
  --source.errands;
  source.expected_bytes -= closed.mapped().expected_bytes;
  frontier_.close_errand(id);
  if (recall) news_.recalled.push_back(id);
}

void Planner::close_all_of(SourceId source) {
  for (auto next = open_.begin(); next != open_.end();) {
    const auto current = next++;
    if (current->second.source == source) close(current->first, true);
  }
}

void Planner::recall_all() {
  while (!open_.empty()) close(open_.begin()->first, true);
}

}  // namespace dagferry::graphsync
