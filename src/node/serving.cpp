#include "node/serving.hpp"

#include <list>
#include <unordered_set>

#include "base/text.hpp"
#include "node/announcing.hpp"
#include "node/imports.hpp"
#include "node/listener.hpp"
#include "node/relay_client.hpp"
#include "node/versions/watching.hpp"
#include "proto/routing/options.hpp"

namespace dagferry {
namespace {

constexpr std::string_view relay_search_notice =
    "this machine has no public address, so we look for a relay in the public IPFS DHT";

}  // namespace

Result<void> detail::note_import(Core& core, repo::ShareRecord& share, bool is_for_serving,
                                 const Watch& watch) {
  share.is_private = TRY(core.grants().note_share(share));
  if (!share.is_private || !is_for_serving || !watch.on_notice) return {};
  watch.on_notice(fmt::format(
      "{} is private, and so is served only under a grant; 'dagferry access grant' makes one",
      share.path.empty() ? "the root" : quote(share.path)));
  return {};
}

void detail::notify_of_gaps(const repo::Import& imported, const AddRequest& source,
                            const Watch& watch) {
  if (!watch.on_notice) return;
  const std::string name = quote(source.path.native());
  if (imported.unwalkable) watch.on_notice(name + ": " + imported.unwalkable->message);
  if (imported.share.roots.empty()) watch.on_notice(name + " names no root; its blocks are served");
  for (const SkippedEntry& entry : imported.skipped.entries)
    watch.on_notice(fmt::format("left out {} of {}: {}", quote(entry.path), name, entry.reason));
  if (const auto unlisted = imported.skipped.count - imported.skipped.entries.size(); unlisted > 0)
    watch.on_notice(fmt::format("left out {} more of {} that cannot be read", unlisted, name));
  if (imported.missing.count == 0) return;
  watch.on_notice(fmt::format("{} is incomplete: {} of its links are missing, first {}", name,
                              imported.missing.count,
                              imported.missing.links.front().cid.to_string()));
}

struct detail::ServingState {
  ServingState(Core& owner, std::shared_ptr<Network> running, ServedSet::Id offer)
      : core(&owner), network(std::move(running)), id(offer) {}
  ServingState(const ServingState&) = delete;
  ServingState& operator=(const ServingState&) = delete;

  ~ServingState() {
    watchings.clear();
    relay_client = nullptr;
    announcing = nullptr;
    set_routing({});
    core->served().remove(id);
    core->apply_limits();
    if (sent) core->disconnect_holders(*sent);
  }

  void set_routing(const RoutingOptions& options) const {
    const std::scoped_lock lock(core->listening_mutex);
    std::map<ServedSet::Id, RoutingOptions>& all = core->serving_routing;
    if (options != RoutingOptions()) {
      all[id] = options;
    } else if (all.erase(id) == 0) {
      return;
    }
    const RoutingOptions defaults = routing::with_defaults(
        all.empty() ? RoutingOptions() : all.begin()->second, core->routing());
    network->call([&](auto& parts, Instant) { parts.router.set_defaults(defaults); });
  }

  Result<void> start_relay_client(RelayClient::Config config) {
    config.addresses = listener->dialable();
    relay_client = TRY(RelayClient::start(*core, std::move(config)));
    return {};
  }

  void finish_start() {
    if (relay_client) relay_client->report_from_now();
    addresses = with_peer_id(current_addresses(*core), network->peer_id());
  }

  Core* core;
  std::shared_ptr<Network> network;
  ServedSet::Id id;
  std::vector<repo::Leases::Turn> holds;
  std::vector<Root> roots;
  std::vector<std::string> addresses;
  std::unique_ptr<Listener> listener;
  std::unique_ptr<Announcing> announcing;
  std::unique_ptr<RelayClient> relay_client;
  std::list<Watching> watchings;
  // Only for a `send`.
  std::optional<repo::GrantRecord> sent;
};

const std::vector<Root>& Serving::roots() const { return state_->roots; }
const std::vector<std::string>& Serving::addresses() const { return state_->addresses; }
const std::vector<std::string>& Serving::listening() const { return state_->listener->bound(); }

Result<std::optional<Delivery>> Serving::next_delivery() const {
  return state_->core->repo().deliveries().oldest_pending();
}

Result<void> Serving::acknowledge(const Delivery& delivery) const {
  return state_->core->repo().deliveries().acknowledge(delivery.transfer);
}

Result<void> Serving::update(const ServeOptions& options) const {
  if (state_->sent) return fail(ErrorCode::invalid_argument, "a send has no rules to update");
  detail::Core& core = *state_->core;
  detail::ServeRules rules = TRY(detail::ServeRules::of(options, core.repo().file_system()));
  TRY(core.served().update(state_->id, std::move(rules)));
  core.apply_limits();
  core.apply_rules();
  return {};
}

Result<Serving> detail::serve_grant(Core& core, const repo::GrantRecord& grant,
                                    repo::Import imported, const SendOptions& options,
                                    const Watch& watch) {
  auto network = TRY(core.network());
  const ServedSet::Id id = TRY(core.served().open_send(grant.label));
  const auto state = std::make_shared<ServingState>(core, std::move(network), id);
  state->sent = grant;
  state->roots = roots_of(imported.share);
  state->holds.push_back(std::move(imported.hold));
  state->listener = TRY(Listener::start(core, TRY(Listener::parse(options.listen)), true, watch));
  TRY(state->start_relay_client({.relays = TRY(RelayClient::parse(options.relays)),
                                 .routing = options.routing,
                                 .on_notice = options.on_notice,
                                 .on_gained = options.on_notice}));
  if (const std::unique_ptr<RelayClient>& client = state->relay_client) {
    if (client->is_public() && watch.on_notice) watch.on_notice(relay_search_notice);
    if (watch.on_progress) watch.on_progress({.phase = Phase::connecting});
    // Without a public relay, the ticket still works for a receiver nearby.
    const Result<void> reserved = client->await(watch.stop);
    if (!client->is_public() || watch.stop.stop_requested()) TRY(reserved);
  }
  state->finish_start();
  return Serving(state);
}

Result<Serving> Node::serve(const ServeOptions& options, const Watch& watch) {
  const auto wanted = TRY(detail::Listener::parse(options.listen));
  detail::RelayClient::Config relays{.relays = TRY(detail::RelayClient::parse(options.relays)),
                                     .on_notice = options.on_notice,
                                     .on_gained = options.on_announced};
  const detail::ServeRules rules =
      TRY(detail::ServeRules::of(options, core_->repo().file_system()));
  TRY(check_options(options.routing));
  TRY(detail::check_names(options));
  auto network = TRY(core_->network());
  if (options.announce) TRY(detail::Announcing::check(*network, options.routing));
  // Fixes the rules before the hashing, because another serve() may start meanwhile.
  const detail::ServedSet::Id id = TRY(core_->served().reserve(rules, options));
  const auto state = std::make_shared<detail::ServingState>(*core_, std::move(network), id);
  state->set_routing(options.routing);
  repo::Shares offered;
  std::vector<repo::ShareRecord> shares;
  for (const AddRequest& source : options.sources) {
    repo::Import imported =
        TRY(options.watch ? state->watchings.emplace_back(*core_, source, options).read_first(watch)
                          : repo::import(core_->repo(), detail::import_spec(source, false), watch));
    detail::notify_of_gaps(imported, source, watch);
    TRY(detail::note_import(*core_, imported.share, true, watch));
    TRY(core_->note_name(imported.share.name()));
    offered.insert(imported.share.id);
    state->holds.push_back(std::move(imported.hold));
    // Shows a symlinked source under the name that the user gave.
    std::error_code no_link;
    if (!imported.share.path.empty() && std::filesystem::is_symlink(source.path, no_link)) {
      imported.share.path = std::filesystem::absolute(source.path, no_link);
    }
    shares.push_back(std::move(imported.share));
  }
  if (options.sources.empty()) {
    shares = TRY(core_->repo().catalog().shares());
    std::erase_if(shares, [](const repo::ShareRecord& share) { return !share.is_published(); });
  }
  core_->served().open(id, std::move(offered), options.sources.empty());
  std::unordered_set<Cid> pushed;
  for (const repo::ShareRecord& share : shares) {
    // Each peer that has pushed a root has a share of its own.
    if (share.was_pushed() && !share.roots.empty() &&
        !pushed.insert(share.roots.front().cid).second)
      continue;
    std::ranges::move(detail::newest_roots_of(share), std::back_inserter(state->roots));
  }
  core_->apply_limits();
  TRY(core_->grants().start_timer());
  state->listener = TRY(
      detail::Listener::start(*core_, wanted, options.announce || !options.relays.empty(), watch));
  core_->apply_rules();
  TRY(Transfers(*this).resume_stored());
  for (detail::Watching& watching : state->watchings) TRY(watching.start());
  if (options.announce) {
    state->announcing =
        TRY(detail::Announcing::start(*core_, id, options, state->listener->dialable()));
    relays.routing = options.routing;
    relays.on_circuits =
        std::bind_front(&detail::Announcing::set_circuits, state->announcing.get());
  }
  TRY(state->start_relay_client(std::move(relays)));
  if (const std::unique_ptr<detail::RelayClient>& client = state->relay_client) {
    if (client->is_public() && options.on_announced) options.on_announced(relay_search_notice);
    // A service must start although its relay is down.
    if (!client->is_public() && !client->await(watch.stop) && watch.stop.stop_requested())
      return fail_interrupted();
  }
  state->finish_start();
  return Serving(state);
}

}  // namespace dagferry
