#include "proto/graphsync/scheduler.hpp"

#include "base/limits.hpp"

namespace dagferry::graphsync {
namespace {

// A block of the default profile with its framing.
constexpr std::size_t shared_turn_bytes = (1 << 20) + (4 << 10);
// Selectors and extensions that one peer may have us hold.
constexpr std::size_t request_bytes_max = 4 * limits::message_bytes;

bool has_slot(Scheduler::Place place) { return place >= Scheduler::Place::ready; }

}  // namespace

bool Scheduler::add(RequestId id, const net::PeerId& peer_id, std::int32_t priority,
                    std::size_t bytes) {
  auto peer = peers_.find(peer_id);
  if (peer == peers_.end()) {
    peer = peers_.emplace(peer_id, Peer{std::make_shared<Account>(0, total_)}).first;
  } else if (peer->second.requests >= limits_->waiting_per_peer + limits_->running_per_peer ||
             peer->second.request_bytes + bytes > request_bytes_max ||
             tickets_.size() >= limits_->waiting + limits_->running) {
    return false;
  }
  ++peer->second.requests;
  peer->second.request_bytes += bytes;
  tickets_.emplace(id, Ticket{peer, {-std::int64_t{priority}, 0, id}, bytes});
  return true;
}

void Scheduler::remove(RequestId id) {
  Ticket& ticket = tickets_.at(id);
  move(ticket, Place::aside);
  ticket.peer->second.request_bytes -= ticket.bytes;
  if (--ticket.peer->second.requests == 0) peers_.erase(ticket.peer);
  tickets_.erase(id);
}

void Scheduler::activate(RequestId id, std::size_t wanted_bytes) {
  Ticket& ticket = tickets_.at(id);
  ticket.wanted_bytes = wanted_bytes;
  move(ticket, has_slot(ticket.place) ? Place::ready : Place::waiting);
}

void Scheduler::set_aside(RequestId id) { move(tickets_.at(id), Place::aside); }

void Scheduler::move(Ticket& ticket, Place place) {
  Peer& peer = ticket.peer->second;
  peer.waiting.erase(ticket.rank);
  peer.ready.erase(ticket.rank);
  if (has_slot(place) && !has_slot(ticket.place)) {
    ++running_;
    if (peer.running++ == 0) ++running_peers_;
  } else if (!has_slot(place) && has_slot(ticket.place)) {
    --running_;
    if (--peer.running == 0) --running_peers_;
  }
  if (ticket.place == Place::working) --peer.working;
  if (place == Place::working) ++peer.working;
  ticket.place = place;
  ticket.rank.serial = ++serial_;
  if (place == Place::waiting) peer.waiting.insert(ticket.rank);
  if (place == Place::ready) peer.ready.insert(ticket.rank);
  line_up(ticket.peer);
}

void Scheduler::wake(const net::PeerId& peer) {
  if (const auto found = peers_.find(peer); found != peers_.end()) line_up(found);
}

void Scheduler::line_up(Peers::iterator peer) {
  if (peer->second.waiting.empty() && peer->second.ready.empty()) return;
  if (!std::exchange(peer->second.in_line, true)) line_.push_back(peer->first);
}

void Scheduler::fill_slots(Peer& peer) {
  while (!peer.waiting.empty() && (peer.running == 0 || (peer.running < limits_->running_per_peer &&
                                                         running_ < limits_->running))) {
    move(tickets_.at(peer.waiting.begin()->id), Place::ready);
  }
}

// A peer that is passed over has something reserved, so the end of that reservation wakes it.
std::optional<Scheduler::Turn> Scheduler::next_turn() {
  while (!line_.empty()) {
    const auto found = peers_.find(line_.front());
    line_.pop_front();
    if (found == peers_.end()) continue;
    Peer& peer = found->second;
    fill_slots(peer);
    peer.in_line = false;
    // Turns side by side would give a peer with many requests a larger share of the disk.
    if (peer.ready.empty() || (peer.working > 0 && running_peers_ > 1)) continue;
    Ticket& ticket = tickets_.at(peer.ready.begin()->id);
    const auto bytes = allowance(ticket);
    if (!bytes) continue;
    const bool may_exceed = peer.account->used == 0;
    move(ticket, Place::working);
    return Turn{ticket.rank.id, {peer.account, *bytes}, may_exceed};
  }
  return std::nullopt;
}

std::optional<std::size_t> Scheduler::allowance(const Ticket& ticket) const {
  const auto left = [](std::size_t limit, std::size_t used) {
    return limit - std::min(limit, used);
  };
  const std::size_t used = ticket.peer->second.account->used;
  std::size_t share = std::min(limits_->send_budget_per_peer,
                               limits_->send_budget / std::max<std::size_t>(running_peers_, 1));
  // A pause waits behind what is queued, so that is kept to about a second's worth.
  if (const std::uint64_t rate = rate_of_(ticket.peer->first)) share = std::min(share, rate);
  // Each turn costs two thread switches, so a peer that has no rival gets longer ones.
  const std::size_t turn_bytes = shared_turn_bytes * (running_peers_ > 1 ? 1 : 2);
  const std::size_t room = std::min(left(share, used), left(limits_->send_budget, total_->used));
  const std::size_t bytes = std::min(room, std::max(turn_bytes, ticket.wanted_bytes));
  if (used == 0) return std::max<std::size_t>(bytes, 1);
  // A turn for a few bytes would cost more than it sends.
  const std::size_t worth_while = std::clamp<std::size_t>(share / 4, 1024, turn_bytes);
  if (room < std::max(worth_while, ticket.wanted_bytes)) return std::nullopt;
  return bytes;
}

Reservation Scheduler::reserve(RequestId id, std::size_t bytes) const {
  return {tickets_.at(id).peer->second.account, bytes};
}

bool Scheduler::is_out_of_budget(RequestId id) const { return !allowance(tickets_.at(id)); }

std::size_t Scheduler::reserved_bytes(const net::PeerId& peer) const {
  const auto found = peers_.find(peer);
  return found == peers_.end() ? 0 : found->second.account->used;
}

void Scheduler::check(std::vector<std::string>& faults) const {
  std::size_t running = 0;
  for (const auto& [id, ticket] : tickets_) {
    const Peer& peer = ticket.peer->second;
    running += has_slot(ticket.place) ? 1U : 0U;
    if (peer.waiting.contains(ticket.rank) != (ticket.place == Place::waiting) ||
        peer.ready.contains(ticket.rank) != (ticket.place == Place::ready)) {
      faults.push_back(fmt::format("request {} is in the wrong queue", id));
    }
    const bool wants_turn = ticket.place == Place::waiting || ticket.place == Place::ready;
    if (wants_turn && !peer.in_line && peer.account->used == 0) {
      faults.push_back(fmt::format("request {} wants a turn, and nothing will wake it", id));
    }
  }
  if (running != running_) {
    faults.push_back(fmt::format("{} slots are taken by {} requests", running_, running));
  }
}

}  // namespace dagferry::graphsync
