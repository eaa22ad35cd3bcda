#pragma once

#include <functional>
#include <map>
#include <set>

#include "dagferry/limits.hpp"
#include "net/multiaddr.hpp"
#include "net/session.hpp"

namespace dagferry::net {

// Keeps the connections that peers open within the limits, by choosing which of them must close.
class InboundLimiter {
 public:
  struct Eviction {
    ConnectionId connection;
    std::string_view reason;
  };
  struct Decision {
    bool admitted = false;
    // These are forgotten already, and the caller closes them.
    std::vector<Eviction> evictions;
  };
  using IsIdle = std::function<bool(ConnectionId)>;

  // `limits` must outlive it.
  explicit InboundLimiter(const Limits& limits) : limits_(&limits) {}

  Decision admit(ConnectionId id, const Multiaddr& remote, const IsIdle& is_idle);
  // Ends the handshake of `id`. `of_peer` are all of its peer's established connections.
  std::optional<Eviction> establish(ConnectionId id, const std::set<ConnectionId>& of_peer);
  void forget(ConnectionId id);

 private:
  // Each connection's origin: an IPv4 address or an IPv6 /64, all of which one machine may hold.
  using Origins = std::map<ConnectionId, Bytes>;

  std::optional<Eviction> make_room_for(const Bytes& origin, const IsIdle& is_idle);
  static std::vector<ConnectionId> of_busiest_origin(const Origins& origins);
  Eviction evict(ConnectionId id, std::string_view reason);

  const Limits* limits_;
  Origins connections_;
  Origins handshakes_;
};

}  // namespace dagferry::net
