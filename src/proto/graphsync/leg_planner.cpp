#include "proto/graphsync/leg_planner.hpp"

namespace dagferry::graphsync {
namespace {

// Each hole costs a round trip. Past this many, one stream is quicker.
constexpr std::size_t hole_requests_max = 256;
// Keeps the request under 4 KiB.
constexpr std::size_t links_per_request = 48;
constexpr std::size_t fruitless_refusals_max = 8;
constexpr std::size_t fruitless_legs_max = 3;
constexpr std::uint64_t idle_entries_min = 256;

}  // namespace

Error describe(const Leg::Refused& refusal) {
  const auto with = [&](ErrorCode code, std::string_view what) {
    const bool explained = refusal.reason && !refusal.reason->message.empty();
    return make_error(code, "{} (GraphSync status {}){}{}", what,
                      std::to_underlying(refusal.status), explained ? ": " : "",
                      explained ? refusal.reason->message : "");
  };
  switch (refusal.status) {
    case Status::completed_full:
    case Status::completed_partial:
      return with(ErrorCode::protocol, "the peer claimed to be done before the walk's end");
    case Status::rejected:
    case Status::failed_legal:
      return with(ErrorCode::rejected, "the peer rejected the request");
    case Status::failed_busy:
      return with(ErrorCode::busy, "the peer is too busy; try again later");
    case Status::failed_not_found:
      return with(ErrorCode::not_found, "the peer does not have the root");
    case Status::cancelled:
      return with(ErrorCode::peer_failed, "the peer cancelled the request");
    default:
      return with(ErrorCode::peer_failed, "the peer gave up on the request");
  }
}

void LegPlanner::begin_walk(bool expects_holes) {
  asked_for_rest_ = false;
  hole_requests_left_ = expects_holes ? hole_requests_max : 0;
}

bool LegPlanner::can_ask_for_rest(const ipld::Walker& walker) const {
  if (asked_for_rest_ || hole_requests_left_ > 0 || walker.step()->replayed) return false;
  if (!counts_loads_ && !offers_start_) return false;
  // A walk that was cut at Go's depth counts its loads differently from ours.
  if (depth_limited_ && query_.selector->is_whole_dag() && walker.reach() >= go_depth_max) {
    return false;
  }
  return walker.has_short_path() || walker.upcoming_links(1).empty();
}

ipld::Query LegPlanner::limited(const ipld::Query& query) const {
  return depth_limited_ && query.selector->is_whole_dag() ? ipld::Query::whole_dag(go_depth_max)
                                                          : query;
}

Result<Leg::Plan> LegPlanner::plan(const ipld::Walker& walker) {
  const ipld::Step& step = *walker.step();
  idle_entries_ = 0;
  if (root_only_ && ++fruitless_legs_ > fruitless_legs_max) {
    return fail(ErrorCode::peer_failed, "the peer's walk does not get to block {}",
                step.cid.to_string());
  }
  last_was_for_rest_ = root_only_ || can_ask_for_rest(walker);
  Leg::Plan plan{step.cid, ipld::Query::one_block()};
  if (last_was_for_rest_) {
    asked_for_rest_ = true;
    plan = {root_, limited(query_)};
    if (step.replayed) return plan;
    if (step.depth > 0 && offers_start_ && walker.has_short_path()) plan.start = walker.cursor();
    if (counts_loads_) plan.skip_first = std::min(walker.covered().loads, skip_max_);
    plan.needs_start = !counts_loads_ && plan.start;
  } else if (!step.replayed && !walker.upcoming_links(1).empty()) {
    plan.query = limited(ipld::Query::whole_dag());
    if (!walker.has_short_path() && hole_requests_left_ == 0 && !depth_limited_ && offers_start_) {
      plan.start = ipld::Cursor{.links = walker.upcoming_links(links_per_request),
                                .covered = walker.covered()};
    }
  }
  if (hole_requests_left_ > 0) --hole_requests_left_;
  last_was_unlimited_ = plan.query.selector->is_whole_dag();
  return plan;
}

void LegPlanner::retry() {
  if (last_was_for_rest_) asked_for_rest_ = false;
  fruitless_legs_ = 0;
}

void LegPlanner::on_dropped() { retry(); }

void LegPlanner::on_unconfirmed() { offers_start_ = false; }

std::optional<Error> LegPlanner::on_refused(const Leg::Refused& refusal) {
  const std::string code = refusal.reason ? refusal.reason->code : "";
  const bool patient = ++fruitless_refusals_ <= fruitless_refusals_max;
  if (patient && code == Reason::bad_start) {
    // The responder lacks a block on the way, so a walk from the root would not get here either.
    offers_start_ = false;
    return std::nullopt;
  }
  retry();
  if (refusal.status == Status::rejected && !refusal.reason && last_was_unlimited_ && !root_only_) {
    depth_limited_ = true;
    return std::nullopt;
  }
  if (patient && code == Reason::pause_dropped) return std::nullopt;
  return describe(refusal);
}

// Our count of loads can be above the responder's, if we hold blocks under a link that it lacks,
// or if it now has a block that was missing when we passed it.
Result<void> LegPlanner::on_withheld(const Leg& leg, const Leg::Withheld& block) {
  TRY(ipld::check_hash_supported(block.cid));
  if (!leg.was_skipped(block.index)) {
    return fail(ErrorCode::corrupt,
                "the peer sent no bytes for block {}, or bytes that do not match its hash",
                block.cid.to_string());
  }
  skip_max_ = block.index - 1;
  retry();
  return {};
}

// A responder that cannot skip repeats walks each again, which can take for ever. We then ask for
// the links that are left one by one, and lose patience sooner each time.
bool LegPlanner::on_idle_entry() {
  if (++idle_entries_ <= idle_entries_max_) return true;
  idle_entries_max_ = std::max(idle_entries_max_ / 4, idle_entries_min);
  return false;
}

void LegPlanner::on_progress() {
  idle_entries_ = 0;
  fruitless_refusals_ = fruitless_legs_ = 0;
}

}  // namespace dagferry::graphsync
