// Which connections a host keeps when it has too many.

#include <algorithm>

#include "net/host.hpp"

namespace dagferry::net {
namespace {

// The protocol's code, and an IPv4 address or an IPv6 /64, all of which one machine may hold.
std::string origin_of(const Multiaddr& address) {
  constexpr std::size_t ip4_prefix_bytes = 5;
  constexpr std::size_t ip6_prefix_bytes = 9;
  const Bytes encoded = address.encode();
  return std::string(as_text(encoded).substr(
      0, address.kind == Multiaddr::Kind::ip4 ? ip4_prefix_bytes : ip6_prefix_bytes));
}

}  // namespace

bool Host::admit(ConnectionId id, const Multiaddr& remote) {
  const std::string origin = origin_of(remote);
  if (handshakes_.size() >= limits_.handshakes) {
    // A handshake takes a moment, so the oldest is the likeliest never to end.
    const auto crowd = largest_crowd(handshakes_);
    if (crowd.empty()) return false;
    turn_away(crowd.front(), "too many handshakes are under way");
  }
  if (inbound_.size() >= limits_.connections && !make_room_for(origin)) return false;
  inbound_[id] = origin;
  handshakes_[id] = origin;
  return true;
}

// One that is not in use goes first. Otherwise an origin that has more than its share gives one up.
bool Host::make_room_for(const std::string& origin) {
  const auto idle = std::ranges::find_if(
      inbound_, [this](const auto& one) { return connections_.at(one.first)->is_idle(); });
  if (idle != inbound_.end()) {
    turn_away(idle->first, "it was idle, and had to make room for a newer connection");
    return true;
  }
  const std::vector<ConnectionId> crowd = largest_crowd(inbound_);
  const auto own = std::ranges::count(inbound_, origin, &Origins::value_type::second);
  if (std::ssize(crowd) <= own + 1) return false;
  turn_away(crowd.back(), "its address has too many connections");
  return true;
}

// Those of the origin that has the most, oldest first.
std::vector<ConnectionId> Host::largest_crowd(const Origins& origins) {
  std::map<std::string_view, std::vector<ConnectionId>> crowds;
  const std::vector<ConnectionId>* largest = nullptr;
  for (const auto& [id, origin] : origins) {
    std::vector<ConnectionId>& crowd = crowds[origin];
    crowd.push_back(id);
    if (largest == nullptr || crowd.size() > largest->size()) largest = &crowd;
  }
  return largest != nullptr ? *largest : std::vector<ConnectionId>();
}

// A peer that dials again has most likely given up on its oldest connection.
void Host::note_established(ConnectionId id, const PeerId& peer) {
  handshakes_.erase(id);
  std::set<ConnectionId>& all = by_peer_[peer];
  all.insert(id);
  const auto is_inbound = [this](ConnectionId one) { return inbound_.contains(one); };
  const auto count = static_cast<std::size_t>(std::ranges::count_if(all, is_inbound));
  if (count <= std::max<std::size_t>(limits_.connections_per_peer, 1)) return;
  turn_away(*std::ranges::find_if(all, is_inbound), "the peer has too many connections");
}

void Host::turn_away(ConnectionId id, std::string_view why) {
  ++turned_away_;
  disconnect(id, make_error(ErrorCode::disconnected, "{}", why));
}

void Host::forget(ConnectionId id, const Connection& connection) {
  inbound_.erase(id);
  handshakes_.erase(id);
  const auto known = connection.established() ? by_peer_.find(connection.peer()) : by_peer_.end();
  if (known == by_peer_.end()) return;
  known->second.erase(id);
  if (known->second.empty()) by_peer_.erase(known);
}

}  // namespace dagferry::net
