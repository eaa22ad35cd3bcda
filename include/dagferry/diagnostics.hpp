#pragma once

#include <chrono>

#include "dagferry/request.hpp"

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
};

// Running totals, in bytes of GraphSync messages.
struct Traffic {
  std::uint64_t queued_bytes = 0;
  // Written to the socket.
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  // Queued, and neither sent nor given up.
  std::uint64_t backlog_bytes = 0;
};

struct PeerStats {
  std::vector<RequestStats> incoming;
  std::vector<RequestStats> outgoing;
  // On the connections that are open now.
  Traffic traffic;
  // The peer's part of the send budget.
  std::uint64_t reserved_bytes = 0;
};

struct NodeStats {
  // Those that are connected and have used GraphSync.
  std::size_t peers = 0;
  std::size_t incoming = 0;
  std::size_t outgoing = 0;
  Traffic traffic;
  std::uint64_t reserved_bytes = 0;
  // Those that have not finished.
  std::size_t transfers = 0;
  // Some Serving is in force.
  bool serving = false;
};

// A close look at a node, which must outlive this object. Safe to use from any thread.
class Diagnostics {
 public:
  explicit Diagnostics(const Node& node) : node_(&node) {}

  // Costs in proportion to this peer's requests alone. Fails if `peer_id` is mistyped.
  [[nodiscard]] Result<PeerStats> peer(std::string_view peer_id) const;
  [[nodiscard]] NodeStats totals() const;
  // The audit. Compares transfers with requests and deadlines, and requests with queues and
  // reservations. Each line is a fault in dagferry.
  [[nodiscard]] std::vector<std::string> check() const;

 private:
  const Node* node_;
};

}  // namespace dagferry
