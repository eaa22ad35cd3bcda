#include "proto/stack.hpp"

#include "base/text.hpp"

namespace dagferry::proto {
namespace {

constexpr Duration farewell_time = std::chrono::milliseconds(500);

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

void consider(PeerStats& stats, const transfer::Transfer& transfer, Instant now) {
  const Condition condition = transfer.condition();
  ++stats.transfers[condition];
  consider(stats, condition, [&transfer] { return transfer.cause(); });
  if (const auto request = transfer.request_stats(now)) stats.outgoing.push_back(*request);
}

void consider_answers(PeerStats& stats, const char* to_what) {
  const auto silence = stats.silent_for.value_or(std::chrono::milliseconds());
  if (stats.traffic.backlog_bytes > 0 && stats.blocked_for >= silence_shown &&
      silence >= silence_shown) {
    consider(stats, Condition::stalled, [&stats] {
      return "the peer has taken nothing for " + format_duration(stats.blocked_for);
    });
  } else {
    consider(stats, Condition::moving, [=] { return fmt::format("we are answering {}", to_what); });
  }
}

void consider_plain(PeerStats& stats, const RequestStats& request) {
  if (request.state == RequestState::paused) {
    consider(stats, Condition::paused, [] { return "its request is paused"; });
  } else if (request.state == RequestState::queued) {
    consider(stats, Condition::waiting, [] { return "its request is queued"; });
  } else {
    consider_answers(stats, "its request");
  }
}

}  // namespace

Stack::Stack(net::Host& host, graphsync::Config graphsync, datatransfer::Config config,
             std::function<net::HttpClient&()> http)
    : host_(&host),
      config_(std::move(config)),
      engine_(host, with_claims(std::move(graphsync))),
      bitswap_(host, engine_),
      channels_(config_, host, engine_, transfers_),
      sources_(host, channels_, bitswap_.client(), std::move(http), config_.run),
      transfers_(config_, std::bind_front(&SourceFactory::add_remotes, &sources_)) {
  host.set_limits(config_.limits);
  host.add_observer(*this);
}

graphsync::Config Stack::with_claims(graphsync::Config config) {
  config.claim = [this](const Extensions& extensions) {
    return datatransfer::claim_of(extensions, channels_.takes_parts());
  };
  return config;
}

void Stack::steer(RequestId request, Verdict verdict, Instant now) {
  if (graphsync::Engine::is_outgoing(request)) return transfers_.steer(request, std::move(verdict));
  engine_.responder().steer(request, std::move(verdict), now);
}

void Stack::set_limits(const Limits& limits, Instant now) {
  config_.limits = limits;
  transfers_.apply_limits();
  engine_.set_limits(limits, now);
  host_->set_limits(limits);
}

void Stack::close(Instant now) {
  farewell_until_ = now + farewell_time;
  transfers_.close(now);
}

bool Stack::is_closed() const {
  return transfers_.is_closed() && (channels_.is_idle() || farewell_until_ == never);
}

void Stack::settle(Instant now) {
  for (bool has_acted = true; has_acted;) {
    bitswap_.dispatch(now);
    engine_.settle(now);
    has_acted = false;
    while (channels_.handle_next(now)) has_acted = true;
    if (transfers_.advance(now)) has_acted = true;
  }
  transfers_.commit(now);
}

void Stack::handle_timeout(Instant now) {
  engine_.handle_timeout(now);
  bitswap_.handle_timeout(now);
  channels_.handle_timeout(now);
  transfers_.handle_timeout(now);
  if (farewell_until_ <= now) farewell_until_ = never;
}

Instant Stack::poll_timeout() const {
  return std::min({engine_.poll_timeout(), bitswap_.poll_timeout(), channels_.poll_timeout(),
                   transfers_.poll_timeout(), farewell_until_});
}

void Stack::on_closing(const net::Connection& connection) {
  history_.add(connection.peer(), carried_by(connection));
}

Carried Stack::carried_by(const net::Connection& connection) const {
  const net::ConnectionId id = connection.id();
  Carried carried{bitswap_.wire().traffic(id), bitswap_.server().stats(id), connection.heard_at()};
  carried.bitswap.received_blocks = bitswap_.client().received_blocks(id);
  carried.add({engine_.wire().status(id).traffic});
  return carried;
}

PeerStats Stack::peer_stats(const net::PeerId& peer, Instant now) const {
  PeerStats stats = engine_.peer_stats(peer, now);
  stats.peer = peer.to_string();
  Carried carried = history_.of(peer);
  for (const net::Connection* connection : host_->connections_of(peer)) {
    net::Multiaddr remote = connection->remote();
    remote.peer.reset();
    stats.addresses.push_back(remote.to_string());
    if (stats.route != Route::direct)
      stats.route = connection->is_relayed() ? Route::relayed : Route::direct;
    carried.add(carried_by(*connection));
  }
  stats.traffic = carried.traffic;
  stats.bitswap = carried.bitswap;
  if (carried.heard_at != Instant::min())
    stats.last_heard = std::chrono::floor<std::chrono::milliseconds>(now - carried.heard_at);
  if (stats.route) stats.silent_for = stats.last_heard;
  for (const net::Connection* connection : host_->connections_of(peer))
    consider_bitswap(stats, connection->id(), now);
  for (const transfer::Transfer* transfer : channels_.transfers_with(peer))
    consider(stats, *transfer, now);
  for (RequestStats& request : stats.incoming) {
    const transfer::Transfer* owner = channels_.owner_of(request.request.id);
    if (owner == nullptr) {
      consider_plain(stats, request);
    } else if (owner->is_journaled()) {
      request.transfer = owner->id();
    }
  }
  return stats;
}

void Stack::consider_bitswap(PeerStats& stats, net::ConnectionId connection, Instant now) const {
  stats.blocked_for = std::max(
      stats.blocked_for,
      std::chrono::floor<std::chrono::milliseconds>(bitswap_.wire().blocked_for(connection, now)));
  if (bitswap_.server().is_answering(connection)) consider_answers(stats, "its Bitswap wants");
  for (const bitswap::PeerSource* source : bitswap_.client().sources_on(connection)) {
    if (const transfer::Transfer* transfer = transfers_.find(source->transfer()))
      consider(stats, *transfer, now);
  }
}

std::set<net::PeerId> Stack::peers(bool with_past) const {
  std::set<net::PeerId> peers = host_->peers();
  channels_.add_peers(peers);
  if (!with_past) return peers;
  for (const auto& past : history_.all()) peers.insert(past.first);
  return peers;
}

NodeStats Stack::totals() const {
  NodeStats stats = engine_.totals();
  stats.connections = host_->connection_count();
  stats.connections_turned_away = host_->rejected_count();
  std::set<net::PeerId> bitswap_peers;
  bitswap_.wire().add_peers(bitswap_peers);
  for (const net::PeerId& peer : bitswap_peers) stats.peers += engine_.knows(peer) ? 0U : 1U;
  stats.bitswap = bitswap_.server().totals();
  stats.bitswap.received_blocks = bitswap_.client().received_blocks();
  Carried carried{stats.traffic};
  carried.add({bitswap_.wire().total_traffic()});
  stats.traffic = carried.traffic;
  transfers_.add_totals(stats);
  return stats;
}

std::vector<std::string> Stack::audit() const {
  std::vector<std::string> faults = engine_.check();
  transfers_.audit(faults);
  channels_.audit(faults);
  return faults;
}

}  // namespace dagferry::proto
