#include "proto/peer_history.hpp"

#include <algorithm>

namespace dagferry::proto {
namespace {

constexpr std::size_t past_peers_max = 1000;

}  // namespace

void Carried::add(const Carried& more) {
  traffic.queued_bytes += more.traffic.queued_bytes;
  traffic.sent_bytes += more.traffic.sent_bytes;
  traffic.received_bytes += more.traffic.received_bytes;
  traffic.backlog_bytes += more.traffic.backlog_bytes;
  bitswap.wants += more.bitswap.wants;
  bitswap.sent_blocks += more.bitswap.sent_blocks;
  bitswap.received_blocks += more.bitswap.received_blocks;
  heard_at = std::max(heard_at, more.heard_at);
}

void PeerHistory::add(const net::PeerId& peer, Carried carried) {
  if (carried.traffic.queued_bytes + carried.traffic.received_bytes == 0 && !peers_.contains(peer))
    return;
  carried.traffic.backlog_bytes = 0;
  carried.bitswap.wants = 0;
  peers_[peer].add(carried);
  if (peers_.size() <= past_peers_max) return;
  peers_.erase(
      std::ranges::min_element(peers_, {}, [](const auto& one) { return one.second.heard_at; }));
}

Carried PeerHistory::of(const net::PeerId& peer) const {
  const auto found = peers_.find(peer);
  return found == peers_.end() ? Carried() : found->second;
}

}  // namespace dagferry::proto
