// The Requester's read-only side: what it shows of itself, and its check on its own books.
#include "proto/graphsync/requester.hpp"
#include "proto/graphsync/stats.hpp"

namespace dagferry::graphsync {

Progress Requester::progress_of(const Transfer& transfer) {
  Progress progress = transfer.progress;
  progress.wire_bytes = transfer.queued_bytes + transfer.received_bytes;
  if (transfer.pause != Pause::none || (transfer.leg && transfer.leg->paused_by_peer)) {
    progress.phase = Phase::paused;
  } else if (transfer.unsent) {
    progress.phase = Phase::connecting;
  } else if ((transfer.leg || !transfer.errands.empty()) && !transfer.started) {
    progress.phase = Phase::queued;
  } else {
    const bool checking = (transfer.has_peer && !transfer.started) || progress.checked_bytes;
    progress.phase = checking ? Phase::checking : Phase::transferring;
  }
  return progress;
}

std::optional<RequestStatus> Requester::status(RequestId id) const {
  const auto found = transfers_.find(id);
  if (found == transfers_.end()) return std::nullopt;
  return standing_of(found->second);
}

RequestStatus Requester::standing_of(const Transfer& transfer) const {
  const OpenLeg leg = transfer.leg.value_or(OpenLeg());
  RequestStatus standing{.progress = progress_of(transfer),
                         .waiting_on = transfer.in_job() ? WaitingOn::disk : WaitingOn::peer,
                         .paused_by_peer = leg.paused_by_peer,
                         .on_wire = transfer.leg.has_value(),
                         .busy_since = transfer.busy_since,
                         .advances = transfer.advances,
                         .payload_bytes = transfer.payload_bytes,
                         .wants_leg = transfer.unsent && !transfer.in_job(),
                         .answered = leg.answered,
                         .acknowledged = leg.acknowledged,
                         .has_entries = transfer.has_entries,
                         .leg_finished = transfer.leg_finished};
  standing.awaits_attributes = awaits_attributes(transfer);
  standing.can_go_offline = standing.awaits_attributes && transfer.held_root == RootPlace::local &&
                            !attributes_.were_found(transfer.id());
  standing.wants_sources = wants_sources(transfer);
  standing.runs_errands = transfer.runs_errands;
  if (standing.wants_sources || !transfer.errands.empty()) {
    const SourceStanding first = standing_of(transfer, 0);
    const bool is_attached = transfer.sources.front().state.link == SourceState::Link::up;
    standing.wants_leg = !is_attached && !transfer.in_job();
    standing.on_wire = !transfer.errands.empty();
    standing.answered = first.is_sending;
    standing.paused_by_peer = first.has_paused;
  }
  if (transfer.verdicts.empty()) standing.paused_by_us = transfer.wants_pause;
  return standing;
}

std::vector<RequestStats> Requester::stats(const net::PeerId& peer, Instant now) const {
  std::vector<RequestStats> all;
  const auto known = by_peer_.find(peer);
  if (known == by_peer_.end()) return all;
  for (const RequestId id : known->second) {
    const Transfer& transfer = transfers_.at(id);
    RequestStats& stats = all.emplace_back(begin_stats(*transfer.info, now - transfer.created));
    const Phase phase = progress_of(transfer).phase;
    const bool queued = phase == Phase::connecting || phase == Phase::queued;
    stats.state = queued ? RequestState::queued : RequestState::running;
    stats.waiting_on = transfer.in_job() ? WaitingOn::disk : WaitingOn::peer;
    if (transfer.leg && wire_->status(transfer.connection.value_or(0)).is_receive_limited)
      stats.waiting_on = WaitingOn::rate_limit;
    if (phase == Phase::paused) {
      stats.state = RequestState::paused;
      stats.waiting_on = WaitingOn::pause;
    }
    stats.loads = transfer.loads;
    stats.path = transfer.path;
    stats.queued_bytes = transfer.queued_bytes;
    stats.sent_bytes = transfer.sent_bytes;
    stats.received_bytes = transfer.received_bytes;
  }
  return all;
}

void Requester::list_owned(std::vector<RequestId>& ids) const {
  for (const auto& [id, transfer] : transfers_) ids.push_back(id);
}

void Requester::check(std::vector<std::string>& faults) const {
  std::size_t legs = 0;
  for (const auto& [id, transfer] : transfers_) {
    legs += transfer.leg ? 1U : 0U;
    for (const Source& source : transfer.sources) legs += source.courier ? 0 : source.errands;
    const bool has_deadline = deadlines_.contains({transfer.deadline, id});
    if (!transfer.in_job() &&
        (transfer.runnable || (transfer.pause == Pause::asked && !has_deadline))) {
      faults.push_back(fmt::format("request {} has something to do, and nothing will wake it", id));
    }
  }
  if (const std::size_t known = legs_.size() + errands_.size(); legs != known)
    faults.push_back(fmt::format("{} wire IDs are known for {} open requests", known, legs));
}

}  // namespace dagferry::graphsync
