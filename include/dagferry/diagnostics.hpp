#pragma once

#include <chrono>

#include "dagferry/channel.hpp"
#include "dagferry/finding.hpp"

namespace dagferry {

class Node;

enum class RequestState : std::uint8_t { queued, running, paused, completing_send };

std::string_view to_string(RequestState state);

struct RequestStats {
  // Its extensions have their names only.
  RequestInfo request;
  RequestState state = RequestState::queued;
  WaitingOn waiting_on = WaitingOn::slot;
  std::chrono::milliseconds age{};
  // The position: loads so far, and the path of the next.
  std::uint64_t loads = 0;
  std::string path;
  // Whole messages, framing included.
  std::uint64_t queued_bytes = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  // Empty if it is a plain GraphSync request of the peer's.
  TransferId transfer;
};

// Running totals, in bytes of GraphSync and Bitswap messages. The node's also count its gateway's
// bodies.
struct Traffic {
  std::uint64_t queued_bytes = 0;
  // Written to the socket.
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  // Queued, and neither sent nor given up.
  std::uint64_t backlog_bytes = 0;
};

struct BitswapStats {
  // Peers' wants that have yet to be looked up.
  std::size_t wants = 0;
  std::uint64_t sent_blocks = 0;
  std::uint64_t received_blocks = 0;
};

struct PeerStats {
  std::vector<RequestStats> incoming;
  std::vector<RequestStats> outgoing;
  // Since the node was opened. Of peers that have left, the last 1,000 are remembered.
  Traffic traffic;
  // The peer's part of the send budget.
  std::uint64_t reserved_bytes = 0;
  // How long the backlog has not moved.
  std::chrono::milliseconds blocked_for{};

  std::string peer;
  // One for each open connection.
  std::vector<std::string> addresses;
  // `relayed` if all of those are circuits. Absent if it is not connected.
  std::optional<Route> route;
  // Since its last byte. Absent if it is not connected.
  std::optional<std::chrono::milliseconds> silent_for;
  // Its live transfers.
  std::map<Condition, std::size_t> transfers;
  // Moving if anything with this peer is; else stalled, waiting or paused, in that order. Absent
  // if there is nothing to do. The cause is safe to print.
  std::optional<Condition> condition;
  std::string cause;
  // Counted as `traffic` is.
  BitswapStats bitswap;
  // As `silent_for`, but also for a peer that has left.
  std::optional<std::chrono::milliseconds> last_heard;
};

struct RelayStats {
  std::size_t reservations = 0;
  std::size_t circuits = 0;
  // These two are counted since the node was opened.
  std::uint64_t carried_bytes = 0;
  std::uint64_t refused_requests = 0;
};

struct NodeStats {
  // Those that are connected and have used GraphSync or Bitswap.
  std::size_t peers = 0;
  std::size_t incoming = 0;
  std::size_t outgoing = 0;
  Traffic traffic;
  std::uint64_t reserved_bytes = 0;
  // Those that have not finished.
  std::size_t transfers = 0;
  // Some Serving is in force.
  bool serving = false;

  std::size_t connections = 0;
  // Of the live transfers in the journal.
  std::map<TransferStatus, std::size_t> statuses;
  std::map<Condition, std::size_t> conditions;

  // The rest is counted since the node was opened.
  std::map<TransferStatus, std::uint64_t> finished;
  std::uint64_t restarts = 0;
  // By the access rules, and by the limits on connections.
  std::uint64_t requests_refused = 0;
  std::uint64_t connections_turned_away = 0;
  BitswapStats bitswap;
  // Set while the node is a relay.
  std::optional<RelayStats> relay;
};

// A node that shares our catalog. The strings are safe to print.
struct FleetNode {
  std::string host;
  // Empty until it has started its network.
  std::string peer;
  std::string version;
  Time last_heard;
  // It was heard within the last 10 s.
  bool is_live = false;
  bool is_this = false;
  // Its unfinished transfers.
  std::map<Condition, std::size_t> transfers;
};

// A close look at a node, which must outlive this object. Safe to use from any thread.
class Diagnostics {
 public:
  explicit Diagnostics(const Node& node) : node_(&node) {}

  // Costs in proportion to this peer's requests alone. A start or an end of the ID will do, if only
  // one known peer has it. Fails with `invalid_argument` otherwise.
  [[nodiscard]] Result<PeerStats> peer(std::string_view peer_id) const;
  // Those that are connected or have live transfers, and `with_past` those that have left.
  [[nodiscard]] Result<std::vector<PeerStats>> peers(bool with_past = false) const;
  [[nodiscard]] NodeStats totals() const;
  // This node, those that serve its catalog, and those that fell silent in the last day while they
  // did. Empty outside a fleet.
  [[nodiscard]] Result<std::vector<FleetNode>> fleet() const;
  // The audit. Compares transfers with requests and deadlines, and requests with queues and
  // reservations. Each line is a fault in dagferry.
  [[nodiscard]] std::vector<std::string> check() const;
  // The audit, and a look at the transfers, the store and the disk. It hashes only the shared files
  // that seem to have changed. Faults come first.
  [[nodiscard]] Result<std::vector<Finding>> examine(const Watch& watch = {}) const;

 private:
  const Node* node_;
};

}  // namespace dagferry
