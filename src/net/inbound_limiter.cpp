#include "net/inbound_limiter.hpp"

namespace dagferry::net {
namespace {

Bytes origin_of(const Multiaddr& address) {
  // In binary, a protocol's code of one byte comes first.
  constexpr std::size_t ip4_prefix_bytes = 1 + 4;
  constexpr std::size_t ip6_prefix_bytes = 1 + 8;
  Bytes origin = address.encode();
  if (address.starts_with(Multiaddr::Code::ip4)) origin.resize(ip4_prefix_bytes);
  if (address.starts_with(Multiaddr::Code::ip6)) origin.resize(ip6_prefix_bytes);
  return origin;
}

}  // namespace

InboundLimiter::Decision InboundLimiter::admit(ConnectionId id, const Multiaddr& remote,
                                               const IsIdle& is_idle) {
  Decision decision;
  const Bytes origin = origin_of(remote);
  if (handshakes_.size() >= limits_->handshakes) {
    if (handshakes_.empty()) return decision;
    // A handshake takes a moment, so the oldest is the likeliest never to end.
    decision.evictions.push_back(
        evict(of_busiest_origin(handshakes_).front(), "too many handshakes are under way"));
  }
  if (connections_.size() >= limits_->connections) {
    const auto eviction = make_room_for(origin, is_idle);
    if (!eviction) return decision;
    decision.evictions.push_back(*eviction);
  }
  connections_[id] = origin;
  handshakes_[id] = origin;
  decision.admitted = true;
  return decision;
}

// An idle connection goes first. Otherwise an origin that has more than its share gives one up.
std::optional<InboundLimiter::Eviction> InboundLimiter::make_room_for(const Bytes& origin,
                                                                      const IsIdle& is_idle) {
  const auto idle = std::ranges::find_if(connections_, is_idle, &Origins::value_type::first);
  if (idle != connections_.end()) {
    return evict(idle->first, "it was idle, and had to make room for a newer connection");
  }
  const std::vector<ConnectionId> busiest = of_busiest_origin(connections_);
  const auto own = std::ranges::count(connections_, origin, &Origins::value_type::second);
  if (std::ssize(busiest) <= own + 1) return std::nullopt;
  return evict(busiest.back(), "its address has too many connections");
}

// Oldest first.
std::vector<ConnectionId> InboundLimiter::of_busiest_origin(const Origins& origins) {
  std::map<std::string_view, std::vector<ConnectionId>> connections_by_origin;
  const std::vector<ConnectionId>* busiest = nullptr;
  for (const auto& [id, origin] : origins) {
    std::vector<ConnectionId>& connections = connections_by_origin[as_text(origin)];
    connections.push_back(id);
    if (busiest == nullptr || connections.size() > busiest->size()) busiest = &connections;
  }
  return busiest != nullptr ? *busiest : std::vector<ConnectionId>();
}

// A peer that dials again has most likely given up on its oldest connection.
std::optional<InboundLimiter::Eviction> InboundLimiter::establish(
    ConnectionId id, const std::set<ConnectionId>& of_peer) {
  handshakes_.erase(id);
  const auto is_inbound = [this](ConnectionId one) { return connections_.contains(one); };
  const auto count = static_cast<std::size_t>(std::ranges::count_if(of_peer, is_inbound));
  if (count <= std::max<std::size_t>(limits_->connections_per_peer, 1)) return std::nullopt;
  return evict(*std::ranges::find_if(of_peer, is_inbound), "the peer has too many connections");
}

InboundLimiter::Eviction InboundLimiter::evict(ConnectionId id, std::string_view reason) {
  forget(id);
  return {id, reason};
}

void InboundLimiter::forget(ConnectionId id) {
  connections_.erase(id);
  handshakes_.erase(id);
}

}  // namespace dagferry::net
