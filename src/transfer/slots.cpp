#include "transfer/slots.hpp"

namespace dagferry::transfer {

Slots::Ticket::Ticket(Slots& slots, net::PeerId peer, std::int64_t priority,
                      std::function<void()> on_granted)
    : slots_(&slots),
      peer_(std::move(peer)),
      rank_(-priority, ++slots.serial_),
      on_granted_(std::move(on_granted)) {
  Peer& line = slots.peers_[peer_];
  line.waiting[rank_] = this;
  slots.grant_next(line);
}

Slots::Ticket::~Ticket() { slots_->release(*this); }

bool Slots::grant_next(Peer& peer) {
  const bool has_room = peer.granted < limits_->transfers_per_peer && granted_ < limits_->transfers;
  if (peer.waiting.empty() || (peer.granted > 0 && !has_room)) return false;
  Ticket& ticket = *peer.waiting.extract(peer.waiting.begin()).mapped();
  ++peer.granted;
  ++granted_;
  ticket.granted_ = true;
  ticket.on_granted_();
  return true;
}

void Slots::fill() {
  for (bool granted = true; granted;) {
    granted = false;
    for (auto& [id, peer] : peers_) granted = grant_next(peer) || granted;
  }
}

void Slots::release(const Ticket& ticket) {
  Peer& peer = peers_.at(ticket.peer_);
  if (!ticket.granted_) {
    peer.waiting.erase(ticket.rank_);
    return;
  }
  const bool others_may_wait = granted_ >= limits_->transfers;
  --peer.granted;
  --granted_;
  if (peer.granted == 0 || !others_may_wait) grant_next(peer);
  if (peer.granted == 0) peers_.erase(ticket.peer_);
  if (!others_may_wait) return;

  for (std::size_t left = peers_.size(); left > 0 && granted_ < limits_->transfers; --left) {
    auto next = peers_.upper_bound(last_served_);
    if (next == peers_.end()) next = peers_.begin();
    last_served_ = next->first;
    grant_next(next->second);
  }
}

}  // namespace dagferry::transfer
