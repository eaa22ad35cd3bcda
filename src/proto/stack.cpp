#include "proto/stack.hpp"

#include "base/text.hpp"
#include "proto/gateway/client.hpp"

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

Stack::Stack(net::Host& host, graphsync::Config graphsync, datatransfer::Config config,
             std::function<net::HttpClient&()> http)
    : host_(&host),
      config_(std::move(config)),
      http_(std::move(http)),
      engine_(host, with_claims(std::move(graphsync))),
      channels_(config_, host, engine_, transfers_),
      transfers_(config_, std::bind_front(&Stack::add_remotes, this)) {
  host.set_limits(config_.limits);
}

graphsync::Config Stack::with_claims(graphsync::Config config) {
  config.claim = [this](const Extensions& extensions) {
    return datatransfer::claim_of(extensions, channels_.takes_parts());
  };
  return config;
}

// This is where an address becomes a kind of source.
Result<void> Stack::add_remotes(transfer::Transfer& transfer) {
  transfer::Record& record = transfer.record();
  const std::vector<transfer::SourceAddresses> sources = transfer::group_sources(record.addresses);
  if (record.info.is_initiator && sources.empty()) return {};
  const auto gateways = std::ranges::count_if(record.addresses, transfer::is_gateway_url);
  // A transfer that must have a channel has one, with whichever of its peers answers first.
  const bool may_share = record.info.is_pull && (record.wanted_protocol == Protocol::automatic ||
                                                 record.wanted_protocol == Protocol::graphsync);
  if (gateways == 0 && (sources.size() <= 1 || !may_share)) return channels_.add_channel(transfer);

  record.info.protocol =
      std::cmp_equal(gateways, record.addresses.size()) ? Protocol::http : Protocol::graphsync;
  record.info.vouchers.clear();
  for (const transfer::SourceAddresses& addresses : sources) {
    const std::string& url = addresses.front();
    if (!transfer::is_gateway_url(url)) {
      TRY(channels_.add_source(transfer, addresses));
      continue;
    }
    const gateway::Endpoint endpoint{url, record.credential_for(transfer::name_of_source(url)),
                                     record.ca_file};
    TRY(transfer.add_source(TRY(gateway::open_source(http_(), config_.run, endpoint))));
  }
  return {};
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
    engine_.settle(now);
    has_acted = false;
    while (channels_.handle_next(now)) has_acted = true;
    if (transfers_.advance(now)) has_acted = true;
  }
  transfers_.commit(now);
}

void Stack::handle_timeout(Instant now) {
  engine_.handle_timeout(now);
  channels_.handle_timeout(now);
  transfers_.handle_timeout(now);
  if (farewell_until_ <= now) farewell_until_ = never;
}

Instant Stack::poll_timeout() const {
  return std::min({engine_.poll_timeout(), channels_.poll_timeout(), transfers_.poll_timeout(),
                   farewell_until_});
}

PeerStats Stack::peer_stats(const net::PeerId& peer, Instant now) const {
  PeerStats stats = engine_.peer_stats(peer, now);
  stats.peer = peer.to_string();
  for (const net::Connection* connection : host_->connections_of(peer)) {
    net::Multiaddr remote = connection->remote();
    remote.peer.reset();
    stats.addresses.push_back(remote.to_string());
    const auto silence =
        std::chrono::floor<std::chrono::milliseconds>(now - connection->heard_at());
    stats.silent_for = std::min(silence, stats.silent_for.value_or(silence));
  }
  for (const transfer::Transfer* transfer : channels_.transfers_with(peer)) {
    const Condition condition = transfer->condition();
    ++stats.transfers[condition];
    consider(stats, condition, [transfer] { return transfer->cause(); });
    if (const auto request = transfer->request_stats(now)) stats.outgoing.push_back(*request);
  }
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

std::set<net::PeerId> Stack::peers() const {
  std::set<net::PeerId> peers = host_->peers();
  channels_.add_peers(peers);
  return peers;
}

NodeStats Stack::totals() const {
  NodeStats stats = engine_.totals();
  stats.connections = host_->connection_count();
  stats.connections_turned_away = host_->rejected_count();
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
