#include "dagferry/diagnostics.hpp"

#include "node/doctor.hpp"
#include "node/peer_search.hpp"
#include "postgres/roster.hpp"

namespace dagferry {

Result<PeerStats> Diagnostics::peer(std::string_view peer_id) const {
  const net::PeerId peer = TRY(detail::find_peer(*node_->core_, peer_id));
  return TRY(node_->core_->network())->call([&](auto& parts, Instant now) {
    return parts.stack.peer_stats(peer, now);
  });
}

// Asks the loop for a few peers at a time, so that transfers go on meanwhile.
Result<std::vector<PeerStats>> Diagnostics::peers(bool with_past) const {
  constexpr std::size_t peers_per_call = 32;
  const auto network = TRY(node_->core_->network());
  std::set<net::PeerId> left =
      network->call([with_past](auto& parts, Instant) { return parts.stack.peers(with_past); });
  std::vector<PeerStats> all;
  while (!left.empty()) {
    network->call([&](auto& parts, Instant now) {
      for (std::size_t count = 0; count < peers_per_call && !left.empty(); ++count)
        all.push_back(parts.stack.peer_stats(left.extract(left.begin()).value(), now));
    });
  }
  return all;
}

NodeStats Diagnostics::totals() const {
  const auto network = node_->core_->running_network();
  if (!network) return {};
  NodeStats stats = network->call([](auto& parts, Instant) {
    NodeStats all = parts.stack.totals();
    if (parts.relay.is_running()) all.relay = parts.relay.stats();
    return all;
  });
  stats.requests_refused = node_->core_->requests_refused();
  const std::uint64_t gateway_bytes = node_->core_->gateway_sent_bytes;
  stats.traffic.queued_bytes += gateway_bytes;
  stats.traffic.sent_bytes += gateway_bytes;
  stats.serving = !node_->core_->served().empty();
  return stats;
}

Result<std::vector<FleetNode>> Diagnostics::fleet() const {
  postgres::Fleet* fleet = node_->core_->repo().fleet();
  return fleet == nullptr ? std::vector<FleetNode>() : postgres::Roster(*fleet).nodes();
}

std::vector<std::string> Diagnostics::check() const {
  const auto network = node_->core_->running_network();
  if (!network) return {};
  return network->call([](auto& parts, Instant) { return parts.stack.audit(); });
}

Result<std::vector<Finding>> Diagnostics::examine(const Watch& watch) const {
  return detail::run_doctor(*node_, *node_->core_, watch);
}

}  // namespace dagferry
