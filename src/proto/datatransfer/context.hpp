#pragma once

#include <random>

#include "proto/datatransfer/config.hpp"
#include "proto/datatransfer/messenger.hpp"
#include "proto/graphsync/engine.hpp"

namespace dagferry::datatransfer {

class Channel;

// Names a channel on the wire.
struct WireKey {
  bool we_initiate = false;
  net::PeerId peer;
  std::uint64_t wire_id = 0;

  auto operator<=>(const WireKey&) const = default;
};

// What all the channels of a host share. Each keeps its own entries in the maps.
struct Context {
  struct Connection {
    std::map<std::uint64_t, Channel*> channels;
    // About any of the channels. A peer that is held up sends them as a sign of life.
    std::uint64_t messages_heard = 0;
    Instant heartbeat_at = Instant::min();
  };

  const Config& config;
  net::Host& host;
  graphsync::Engine& engine;
  net::PeerId self = host.key().public_key().peer_id();
  Messenger messenger{host};
  // Not the manager's seed, or a wire ID would give away a transfer's own ID.
  std::mt19937_64 random{~config.seed};

  std::map<WireKey, Channel*> by_wire;
  // The peers' requests that we answer.
  std::map<RequestId, Channel*> by_request;
  std::map<net::ConnectionId, Connection> connections;
  // The channels that peers have opened, for each peer and in all.
  std::map<net::PeerId, std::size_t> inbound_of;
  std::size_t inbound = 0;
  std::uint64_t last_serial = 0;
};

}  // namespace dagferry::datatransfer
