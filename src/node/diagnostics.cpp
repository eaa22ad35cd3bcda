#include "dagferry/diagnostics.hpp"

#include "node/core.hpp"

namespace dagferry {

Result<PeerStats> Diagnostics::peer(std::string_view peer_id) const {
  const p2p::PeerId peer = TRY(p2p::PeerId::parse(peer_id));
  const auto network = node_->core_->running_network();
  if (!network) return PeerStats{};
  return network->call(
      [&](auto& parts, Instant now) { return parts.engine.peer_stats(peer, now); });
}

NodeStats Diagnostics::totals() const {
  const auto network = node_->core_->running_network();
  if (!network) return {};
  NodeStats stats = network->call([](auto& parts, Instant) {
    NodeStats totals = parts.engine.totals();
    totals.transfers = parts.transfers.size();
    return totals;
  });
  stats.serving = !node_->core_->offers().empty();
  return stats;
}

std::vector<std::string> Diagnostics::check() const {
  const auto network = node_->core_->running_network();
  if (!network) return {};
  return network->call([](auto& parts, Instant) { return parts.transfers.audit(); });
}

}  // namespace dagferry
