// The Responder's read-only side: what it shows of itself, and its check on its own books.
#include "proto/graphsync/responder.hpp"
#include "proto/graphsync/stats.hpp"

namespace dagferry::graphsync {

std::vector<RequestStats> Responder::stats(const net::PeerId& peer, Instant now) const {
  std::vector<RequestStats> all;
  const auto known = peers_.find(peer);
  if (known == peers_.end()) return all;
  for (const RequestId id : known->second.all) all.push_back(stats_of(responses_.at(id), now));
  return all;
}

RequestStats Responder::stats_of(const Response& response, Instant now) const {
  RequestStats stats = begin_stats(*response.info, now - response.created);
  stats.loads = response.loads;
  stats.path = response.path;
  stats.queued_bytes = response.queued_bytes;
  stats.sent_bytes = response.sent_bytes;
  std::tie(stats.state, stats.waiting_on) = state_of(response);
  if (stats.state == RequestState::running && wire_->status(response.connection).is_send_limited)
    stats.waiting_on = WaitingOn::rate_limit;
  return stats;
}

std::pair<RequestState, WaitingOn> Responder::state_of(const Response& response) const {
  const Outbox* outbox = wire_->outbox(response.connection);
  const bool out_of_credit = outbox != nullptr && outbox->is_out_of_credit();
  const Scheduler::Place place = scheduler_.place(response.id());
  if (response.ending) {
    return {RequestState::completing_send,
            out_of_credit ? WaitingOn::peer_credit : WaitingOn::network};
  }
  if (!response.upload) return {RequestState::queued, WaitingOn::decision};
  if (response.is_paused()) return {RequestState::paused, WaitingOn::pause};
  if (place == Scheduler::Place::waiting) return {RequestState::queued, WaitingOn::slot};
  if (place == Scheduler::Place::ready && scheduler_.is_out_of_budget(response.id())) {
    return {RequestState::running, out_of_credit ? WaitingOn::peer_credit : WaitingOn::budget};
  }
  return {RequestState::running, WaitingOn::disk};
}

std::optional<RequestStatus> Responder::status(RequestId id) const {
  const auto found = responses_.find(id);
  if (found == responses_.end()) return std::nullopt;
  return standing_of(found->second);
}

RequestStatus Responder::standing_of(const Response& response) const {
  RequestStatus standing{.progress = {.blocks = response.covered.loads,
                                      .bytes = response.covered.bytes,
                                      .wire_bytes = response.sent_bytes},
                         .waiting_on = state_of(response).second,
                         .paused_by_peer = response.paused_by_peer,
                         .on_wire = response.parcels > 0,
                         .advances = response.covered.loads,
                         .payload_bytes = response.payload_bytes};
  if (response.upload && response.verdicts.empty()) standing.paused_by_us = response.paused_by_us;
  return standing;
}

void Responder::list_owned(std::vector<RequestId>& ids) const {
  for (const auto& [id, response] : responses_) {
    if (response.claimed && !response.ending && (response.upload || response.admission))
      ids.push_back(id);
  }
}

void Responder::check(std::vector<std::string>& faults) const {
  scheduler_.check(faults);
  std::size_t reserved = 0;
  for (const auto& [peer, known] : peers_) {
    std::size_t held = wire_->count_reserved_bytes(peer);
    for (const RequestId id : known.all) held += responses_.at(id).turn_bytes;
    reserved += held;
    if (held != scheduler_.reserved_bytes(peer)) {
      faults.push_back(fmt::format("peer {} has {} bytes reserved, and {} in turns and queues",
                                   peer.to_string(), scheduler_.reserved_bytes(peer), held));
    }
  }
  if (reserved != scheduler_.reserved_bytes()) {
    faults.push_back(fmt::format("{} bytes are reserved, and peers account for {}",
                                 scheduler_.reserved_bytes(), reserved));
  }
  for (const auto& [id, response] : responses_) {
    const bool scheduled = scheduler_.place(id) != Scheduler::Place::aside;
    if (scheduled && (response.ending || (response.is_paused() && !response.in_job))) {
      faults.push_back(fmt::format("request {} is paused or over, and still scheduled", id));
    }
    const bool moving = scheduled || response.in_job || (response.ending && response.parcels > 0);
    const bool with_owner = response.claimed && (response.upload || response.admission);
    if (!moving && !with_owner && !deadlines_.contains({response.deadline, id})) {
      faults.push_back(fmt::format("request {} has neither work nor a deadline", id));
    }
  }
}

}  // namespace dagferry::graphsync
