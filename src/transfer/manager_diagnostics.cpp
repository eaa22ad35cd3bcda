// The Manager's read-only side: its peers, its totals, and its check on its own books.

#include "base/text.hpp"
#include "transfer/manager.hpp"

namespace dagferry::transfer {
namespace {

// A request that has no channel has no monitor either, so its peer's silence has to tell.
constexpr std::chrono::seconds silence_shown{5};

// One transfer that moves shows that the peer is well, whatever became of its others.
int weight_of(Condition condition) {
  return std::array{3, 1, 0, 2, 1}.at(std::to_underlying(condition));
}

void consider(PeerStats& stats, Condition condition, const std::function<std::string()>& cause) {
  if (stats.condition && weight_of(*stats.condition) >= weight_of(condition)) return;
  stats.condition = condition;
  stats.cause = cause();
}

void consider_plain(PeerStats& stats, const RequestStats& request) {
  const auto silence = stats.silent_for.value_or(std::chrono::milliseconds());
  if (request.state == RequestState::paused) {
    consider(stats, Condition::paused, [] { return "its request is paused"; });
  } else if (request.state == RequestState::queued) {
    consider(stats, Condition::waiting, [] { return "its request is queued"; });
  } else if (stats.traffic.backlog_bytes > 0 && stats.blocked_for >= silence_shown &&
             silence >= silence_shown) {
    consider(stats, Condition::stalled, [&stats] {
      return "the peer has taken nothing for " + format_duration(stats.blocked_for);
    });
  } else {
    consider(stats, Condition::moving, [] { return "we are answering its request"; });
  }
}

}  // namespace

PeerStats Manager::peer_stats(const net::PeerId& peer, Instant now) const {
  PeerStats stats = engine_->peer_stats(peer, now);
  stats.peer = peer.to_string();
  for (const net::Connection* connection : services_.host.connections_of(peer)) {
    net::Multiaddr remote = connection->remote();
    remote.peer.reset();
    stats.addresses.push_back(remote.to_string());
    const auto silence =
        std::chrono::floor<std::chrono::milliseconds>(now - connection->heard_at());
    stats.silent_for = std::min(silence, stats.silent_for.value_or(silence));
  }
  for (const bool we_initiate : {false, true}) {
    for (auto next = directory_.by_wire.lower_bound({we_initiate, peer});
         next != directory_.by_wire.end() && next->first.we_initiate == we_initiate &&
         next->first.peer == peer;
         ++next) {
      const Channel& channel = *channels_.at(next->second);
      if (!channel.is_journaled()) continue;
      ++stats.transfers[channel.condition()];
      consider(stats, channel.condition(), [&channel] { return channel.cause(); });
    }
  }
  for (std::vector<RequestStats>* requests : {&stats.incoming, &stats.outgoing}) {
    for (RequestStats& request : *requests) {
      const auto owner = directory_.by_request.find(request.request.id);
      if (owner == directory_.by_request.end()) {
        consider_plain(stats, request);
      } else if (channels_.at(owner->second)->is_journaled()) {
        request.transfer = owner->second;
      }
    }
  }
  return stats;
}

std::set<net::PeerId> Manager::peers() const {
  std::set<net::PeerId> peers = services_.host.peers();
  for (const auto& [key, id] : directory_.by_wire) {
    // A gateway has no ID.
    if (key.peer != net::PeerId() && !peers.contains(key.peer) && channels_.at(id)->is_journaled())
      peers.insert(key.peer);
  }
  return peers;
}

std::set<TransferId> Manager::in_condition(const std::vector<Condition>& conditions) const {
  std::set<TransferId> ids;
  for (const auto& [id, channel] : channels_) {
    if (std::ranges::find(conditions, channel->condition()) != conditions.end())
      ids.insert(ids.end(), id);
  }
  return ids;
}

NodeStats Manager::totals() const {
  NodeStats stats = engine_->totals();
  stats.connections = services_.host.connection_count();
  stats.connections_turned_away = services_.host.rejected_count();
  stats.transfers = channels_.size();
  stats.finished = finished_;
  stats.restarts = directory_.restarts;
  for (const auto& [id, channel] : channels_) {
    if (!channel->is_journaled()) continue;
    ++stats.statuses[channel->record().info.status];
    ++stats.conditions[channel->condition()];
  }
  return stats;
}

std::vector<std::string> Manager::audit() const {
  std::vector<std::string> faults = engine_->check();
  for (const auto& [id, channel] : channels_) channel->audit(faults);
  for (const RequestId request : engine_->owned_requests()) {
    if (!directory_.by_request.contains(request) && !looked_up_.contains(request))
      faults.push_back(fmt::format("request {} belongs to no transfer", request));
  }
  return faults;
}

}  // namespace dagferry::transfer
