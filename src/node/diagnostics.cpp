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
  return network->call([](auto& parts, Instant) { return parts.engine.totals(); });
}

std::vector<std::string> Diagnostics::check() const {
  const auto network = node_->core_->running_network();
  if (!network) return {};
  return network->call([](auto& parts, Instant) { return parts.engine.check(); });
}

}  // namespace dagferry
