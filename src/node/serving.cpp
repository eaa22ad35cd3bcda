#include "node/serving.hpp"

#include <unordered_set>

#include "base/random.hpp"
#include "base/text.hpp"
#include "net/address.hpp"
#include "node/announcing.hpp"
#include "node/imports.hpp"
#include "proto/routing/options.hpp"
#include "runtime/resolver.hpp"

namespace dagferry {
namespace {

using net::Multiaddr;
using Addresses = std::vector<Multiaddr>;
using Parts = detail::Network::Parts;

constexpr std::string_view port_setting = "port";
// Below the range from which Linux takes the ports of outgoing connections.
constexpr std::uint16_t default_port_first = 20000;
constexpr std::uint16_t default_port_count = 12000;
constexpr int default_port_attempts = 16;

Result<Addresses> parse_listen(const std::vector<std::string>& texts) {
  Addresses addresses;
  for (const std::string& text : texts) {
    Multiaddr& address = addresses.emplace_back(TRY(net::parse_address(text)));
    address.peer.reset();
    if (address.is_ip()) continue;
    return fail(ErrorCode::invalid_argument, "cannot listen on the name {}; give an IP address",
                quote(address.host()));
  }
  return addresses;
}

// Port 0 stands for whichever was chosen.
bool is_bound_as(const Addresses& wanted, const Addresses& bound) {
  return std::ranges::is_permutation(wanted, bound, [](const Multiaddr& a, const Multiaddr& b) {
    return a.host() == b.host() && net::is_quic_address(a) == net::is_quic_address(b) &&
           (a.port() == b.port() || a.port() == 0 || b.port() == 0);
  });
}

Result<Addresses> listen_on(Parts& parts, const Addresses& wanted) {
  Addresses bound;
  for (const Multiaddr& address : wanted) {
    const auto listening = parts.host.listen(address);
    if (!listening) parts.host.stop_listening();
    bound.push_back(TRY(listening));
  }
  return bound;
}

// A machine without IPv6 is served on IPv4 alone.
Result<Addresses> listen_everywhere(Parts& parts, std::uint16_t port) {
  Addresses bound{TRY(parts.host.listen(Multiaddr::tcp("0.0.0.0", port)))};
  if (const auto v6 = parts.host.listen(Multiaddr::tcp("::", port))) bound.push_back(*v6);
  return bound;
}

// TCP is enough to serve, so a build without QUIC, or a machine without IPv6, is no error.
Addresses listen_for_quic(Parts& parts, std::uint16_t port) {
  Addresses bound;
  for (const char* everywhere : {"0.0.0.0", "::"}) {
    Result<Multiaddr> listening = parts.host.listen(Multiaddr::quic(everywhere, port));
    if (!listening) listening = parts.host.listen(Multiaddr::quic(everywhere, 0));
    if (listening) bound.push_back(*listening);
  }
  return bound;
}

std::uint16_t random_port() {
  std::array<std::uint8_t, 4> bytes{};
  random_bytes(bytes);
  return static_cast<std::uint16_t>(default_port_first +
                                    read_big_endian(bytes) % default_port_count);
}

Result<Addresses> listen_by_default(detail::Network& network, repo::Catalog& catalog,
                                    bool with_quic, const Watch& watch) {
  const auto remembered = TRY(catalog.setting(port_setting));
  auto port = remembered ? static_cast<std::uint16_t>(*remembered) : random_port();
  const auto attempt = [&port](Parts& parts, Instant) { return listen_everywhere(parts, port); };
  Result<Addresses> bound = network.call(attempt);
  if (!bound && remembered && watch.on_notice) {
    watch.on_notice(bound.error().message + "; using another port this time");
  }
  for (int attempts = 1; !bound && attempts < default_port_attempts; ++attempts) {
    port = random_port();
    bound = network.call(attempt);
  }
  if (bound && !remembered) TRY(catalog.set_setting(port_setting, port));
  if (!bound || !with_quic) return bound;
  std::ranges::move(
      network.call([port](Parts& parts, Instant) { return listen_for_quic(parts, port); }),
      std::back_inserter(*bound));
  return bound;
}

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
    announcing = nullptr;
    set_routing({});
    const std::scoped_lock lock(core->listening_mutex);
    core->served().remove(id);
    core->apply_limits();
    if (sent) core->disconnect_holders(*sent);
    if (!core->served().empty() || core->served().is_sending()) return;
    core->listening.clear();
    core->addresses.clear();
    network->call([](Parts& parts, Instant) {
      parts.host.stop_listening();
      parts.identify.set_listen_addresses({});
    });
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
    network->call([&](Parts& parts, Instant) { parts.router.set_defaults(defaults); });
  }

  // `with_quic` matters only if no address is wanted.
  Result<void> listen(const Addresses& wanted, bool with_quic, const Watch& watch) {
    const std::scoped_lock lock(core->listening_mutex);
    if (core->listening.empty()) {
      core->listening =
          TRY(wanted.empty()
                  ? listen_by_default(*network, core->repo().catalog(), with_quic, watch)
                  : network->call([&](Parts& parts, Instant) { return listen_on(parts, wanted); }));
    } else if (!wanted.empty() && !is_bound_as(wanted, core->listening)) {
      return fail(ErrorCode::invalid_argument,
                  "this repo is already served on {}; leave out --listen, or give the same",
                  core->listening.front().to_string());
    }
    dialable = runtime::dialable_addresses(core->listening);
    network->call([&](Parts& parts, Instant) { parts.identify.set_listen_addresses(dialable); });
    for (const Multiaddr& address : core->listening) listening.push_back(address.to_string());
    for (Multiaddr address : dialable) {
      address.peer = network->peer_id();
      addresses.push_back(address.to_string());
    }
    core->addresses = addresses;
    return {};
  }

  Core* core;
  std::shared_ptr<Network> network;
  ServedSet::Id id;
  std::vector<repo::Leases::Turn> holds;
  std::vector<Root> roots;
  std::vector<std::string> addresses;
  std::vector<std::string> listening;
  Addresses dialable;
  std::unique_ptr<Announcing> announcing;
  // Only for a `send`.
  std::optional<repo::GrantRecord> sent;
};

const std::vector<Root>& Serving::roots() const { return state_->roots; }
const std::vector<std::string>& Serving::addresses() const { return state_->addresses; }
const std::vector<std::string>& Serving::listening() const { return state_->listening; }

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
                                    repo::Import imported, const std::vector<std::string>& listen,
                                    const Watch& watch) {
  const Addresses wanted = TRY(parse_listen(listen));
  auto network = TRY(core.network());
  const ServedSet::Id id = TRY(core.served().open_send(grant.label));
  const auto state = std::make_shared<ServingState>(core, std::move(network), id);
  state->sent = grant;
  state->roots = roots_of(imported.share);
  state->holds.push_back(std::move(imported.hold));
  TRY(state->listen(wanted, true, watch));
  return Serving(state);
}

Result<Addresses> detail::own_addresses(Core& core) {
  const std::scoped_lock lock(core.listening_mutex);
  if (!core.listening.empty()) return runtime::dialable_addresses(core.listening);
  repo::Catalog& catalog = core.repo().catalog();
  const auto remembered = TRY(catalog.setting(port_setting));
  const auto port = remembered ? static_cast<std::uint16_t>(*remembered) : random_port();
  if (!remembered) TRY(catalog.set_setting(port_setting, port));
  return runtime::dialable_addresses({Multiaddr::tcp("0.0.0.0", port), Multiaddr::tcp("::", port)});
}

Result<Serving> Node::serve(const ServeOptions& options, const Watch& watch) {
  const Addresses wanted = TRY(parse_listen(options.listen));
  const detail::ServeRules rules =
      TRY(detail::ServeRules::of(options, core_->repo().file_system()));
  TRY(check_options(options.routing));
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
        TRY(repo::import(core_->repo(), detail::import_spec(source, false), watch));
    detail::notify_of_gaps(imported, source, watch);
    TRY(detail::note_import(*core_, imported.share, true, watch));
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
    std::ranges::move(detail::roots_of(share), std::back_inserter(state->roots));
  }
  core_->apply_limits();
  TRY(core_->grants().start_timer());
  TRY(state->listen(wanted, options.announce, watch));
  core_->apply_rules();
  TRY(Transfers(*this).resume_stored());
  if (options.announce)
    state->announcing = TRY(detail::Announcing::start(*core_, id, options, state->dialable));
  return Serving(state);
}

}  // namespace dagferry
