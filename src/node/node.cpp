#include "dagferry/node.hpp"

#include "base/text.hpp"
#include "node/core.hpp"
#include "node/imports.hpp"
#include "node/serving.hpp"
#include "node/shared_roots.hpp"
#include "repo/maintenance/maintenance.hpp"

namespace dagferry {
namespace {

constexpr Duration probe_timeout = net::Dialer::timeout + std::chrono::seconds(10);
constexpr std::chrono::milliseconds stop_check_interval{50};

using ProbePromise = std::shared_ptr<std::promise<Result<PeerInfo>>>;

void ask_and_ping(detail::Network::Parts& parts, net::ConnectionId connection, Instant now,
                  const ProbePromise& promise) {
  parts.ping.ping(connection, now, [&parts, connection, promise](Result<Duration> round_trip) {
    if (!round_trip) return promise->set_value(fail("cannot ping the peer", round_trip.error()));
    PeerInfo info{.round_trip = std::chrono::ceil<std::chrono::microseconds>(*round_trip)};
    parts.identify.ask(connection, [info, promise](const Result<net::PeerInfo>& answer) mutable {
      if (!answer) return promise->set_value(fail("cannot identify the peer", answer.error()));
      info.agent = escape(answer->agent);
      for (const std::string& name : answer->protocols) info.protocols.push_back(escape(name));
      std::ranges::sort(info.protocols);
      promise->set_value(std::move(info));
    });
  });
}

}  // namespace

std::string_view version() { return DAGFERRY_VERSION; }

Result<Node> Node::open(const std::filesystem::path& repo, NodeOptions options) {
  return detail::Core::open_node(posix_file_system(), repo, std::move(options));
}

Node::Node(std::unique_ptr<detail::Core> core) : core_(std::move(core)) {}
Node::Node(Node&& other) noexcept = default;
Node& Node::operator=(Node&& other) noexcept = default;
Node::~Node() = default;

Result<std::string> Node::peer_id() { return TRY(core_->identity().peer_id()).to_string(); }

Result<void> Node::import_identity(std::span<const std::uint8_t> key, bool replace) {
  return core_->identity().import(key, replace);
}

bool Node::accepts_token(std::string_view token) const {
  return std::ranges::binary_search(core_->served().rules()->access.tokens, token);
}

Result<Added> Node::add(const AddRequest& request, const Watch& watch) {
  if (request.only_hash) {
    if (!request.name.empty())
      return fail(ErrorCode::invalid_argument, "a name needs its data stored");
    repo::ImportSpec spec = detail::import_spec(request, false);
    spec.settings.only_hash = true;
    repo::Import hashed = TRY(repo::import(core_->repo(), spec, watch));
    return Added{.roots = detail::roots_of(hashed.share), .skipped = std::move(hashed.skipped)};
  }
  // A name that is on offer serves each block as it joins.
  if (request.is_private && !request.name.empty())
    TRY(core_->grants().make_private(TRY(parse_peer_name(request.name))));
  repo::Import imported =
      TRY(repo::import(core_->repo(), detail::import_spec(request, request.share), watch));
  std::vector<Cid> roots;
  roots.reserve(imported.share.roots.size());
  for (const repo::RootRecord& root : imported.share.roots) roots.push_back(root.cid);
  if (request.is_private) TRY(core_->grants().make_private(roots, watch));
  if (!request.is_private) TRY(detail::note_import(*core_, imported.share, request.share, watch));
  if (request.share) core_->served().add_to_repo({imported.share.id});
  TRY(core_->note_name(imported.share.name()));
  // An import removes the shares that the path had before it changed.
  TRY(core_->served().forget_removed(core_->repo().catalog()));
  if (imported.unwalkable) {
    return fail("the blocks were added, but the DAG cannot be checked", *imported.unwalkable);
  }
  return Added{detail::newest_roots_of(imported.share), std::move(imported.missing),
               std::move(imported.skipped)};
}

Result<std::vector<Root>> Node::roots(const Watch& watch) {
  return detail::list_roots(core_->repo(), TRY(repo::current_shares(core_->repo(), watch.stop)));
}

Result<PeerInfo> Node::probe(std::string_view address, const Watch& watch) {
  const net::Multiaddr source = TRY(detail::parse_source(address));
  const auto promise = std::make_shared<ProbePromise::element_type>();
  std::future<Result<PeerInfo>> answer = promise->get_future();
  TRY(core_->network())->post([source, promise](detail::Network::Parts& parts, Instant) {
    parts.host.dial({source}, true,
                    [&parts, promise](Result<net::ConnectionId> connection, Instant now) {
                      if (!connection)
                        return promise->set_value(std::unexpected(connection.error()));
                      ask_and_ping(parts, *connection, now, promise);
                    });
  });
  for (Duration waited{}; answer.wait_for(stop_check_interval) != std::future_status::ready;) {
    if (watch.stop.stop_requested()) return fail_interrupted();
    waited += stop_check_interval;
    if (waited < probe_timeout) continue;
    return fail(ErrorCode::timeout, "the peer did not answer within {}", format_duration(waited));
  }
  PeerInfo info = TRY(answer.get());
  info.peer = source.peer.value_or(net::PeerId()).to_string();
  return info;
}

void Node::decide(RequestId id, Admission admission) {
  const auto network = core_->running_network();
  if (!network) return;
  network->post([id, admission = std::move(admission)](auto& parts, Instant now) mutable {
    parts.engine.responder().decide(id, std::move(admission), now);
  });
}

void Node::steer(RequestId id, Verdict verdict) {
  const auto network = core_->running_network();
  if (!network) return;
  network->post([id, verdict = std::move(verdict)](auto& parts, Instant now) mutable {
    parts.stack.steer(id, std::move(verdict), now);
  });
}

Result<Subscription> Node::subscribe(const EventFilter& filter) {
  EventFilter normal = filter;
  if (!filter.peer.empty()) normal.peer = TRY(net::PeerId::parse(filter.peer)).to_string();
  return core_->events().subscribe(std::move(normal));
}

}  // namespace dagferry
