#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace dagferry {

// What peers may ask of a node. A peer with nothing may always have one request running and one
// block queued, so that others who are stuck cannot shut it out.
struct Limits {
  // In bytes of messages a second, in all and with each peer. Zero is no limit.
  std::uint64_t send_rate = 0;
  std::uint64_t send_rate_per_peer = 0;
  std::uint64_t receive_rate = 0;
  std::uint64_t receive_rate_per_peer = 0;

  // Connections that peers have opened. An idle one makes room, or else one of the address that
  // has the most. A peer's oldest makes room for its newest.
  std::size_t connections = 2048;
  std::size_t connections_per_peer = 16;
  // Those that are still shaking hands. The oldest of the address that has the most makes room.
  std::size_t handshakes = 512;
  // That a peer has open on one connection. Further ones are reset.
  std::size_t streams = 64;

  // Nothing is written that would leave less than this free on its disk. By default that is a
  // hundredth of the disk, and at most 256 MiB.
  std::optional<std::uint64_t> free_space_floor;

  // Bytes loaded ahead and not yet sent. Peers that are sending share the total equally.
  std::size_t send_budget_per_peer = std::size_t{8} << 20U;
  std::size_t send_budget = std::size_t{256} << 20U;

  // Further requests wait.
  std::size_t running_per_peer = 32;
  std::size_t running = 1024;
  // Requests that are not running, paused ones included. Further ones are answered with "busy".
  // The channels that peers open are bounded by the sum of both, and idle ones make room.
  std::size_t waiting_per_peer = 1024;
  std::size_t waiting = 16384;
  // Requests that a peer has paused. Further ones are dropped, and resume by their path.
  std::size_t paused_per_peer = 256;

  // Our own transfers that are moving, and pushes that we are receiving. Further ones wait.
  std::size_t transfers_per_peer = 64;
  std::size_t transfers = 1024;
  // Peers that are being dialled at once.
  std::size_t dials = 64;
  // Finished transfers stay in the journal for this long, and only the latest so many.
  std::chrono::milliseconds journal_age = std::chrono::days(7);
  std::size_t journal_length = 100'000;

  // A request is dropped when it has waited for the policy for this long, or if it is not under a
  // channel, when it has been paused for this long.
  std::chrono::milliseconds pause_timeout = std::chrono::hours(1);
  // A peer's requests are dropped when it has taken none of our data for this long.
  std::chrono::milliseconds send_timeout = std::chrono::minutes(10);

  // Responses to dagferry peers are compressed where that pays.
  bool compress = true;

  bool operator==(const Limits&) const = default;
};

}  // namespace dagferry
