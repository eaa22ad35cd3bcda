#pragma once

#include <map>
#include <memory>
#include <set>

#include "dagferry/channel.hpp"
#include "net/protocol.hpp"

namespace dagferry::transfer {

class Channel;

// Names a channel on the wire.
struct WireKey {
  bool we_initiate = false;
  net::PeerId peer;
  std::uint64_t wire_id = 0;

  auto operator<=>(const WireKey&) const = default;
};

// The ways to find a live transfer. Each channel keeps its own entries.
struct Directory {
  struct Line {
    std::set<TransferId> transfers;
    std::uint64_t messages_heard = 0;
    Instant heartbeat_at = Instant::min();
  };

  std::map<WireKey, TransferId> by_wire;
  std::map<RequestId, TransferId> by_request;
  std::map<net::ConnectionId, Line> by_connection;
  std::set<std::pair<Instant, TransferId>> timers;
  // Those that something has happened to, in that order.
  std::vector<TransferId> touched;
  // Of all transfers, in this run.
  std::uint64_t restarts = 0;
};

}  // namespace dagferry::transfer
