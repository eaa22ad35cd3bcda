#include "node/listener.hpp"

#include "base/random.hpp"
#include "base/text.hpp"
#include "net/address.hpp"
#include "net/public_address.hpp"
#include "runtime/resolver.hpp"

namespace dagferry::detail {
namespace {

using net::Multiaddr;
using Addresses = std::vector<Multiaddr>;

constexpr std::string_view port_setting = "port";
// Below the range from which Linux takes the ports of outgoing connections.
constexpr std::uint16_t default_port_first = 20000;
constexpr std::uint16_t default_port_count = 12000;
constexpr int default_port_attempts = 16;

// Port 0 stands for whichever was chosen.
bool is_bound_as(const Addresses& wanted, const Addresses& bound) {
  return std::ranges::is_permutation(wanted, bound, [](const Multiaddr& a, const Multiaddr& b) {
    return a.host() == b.host() && net::is_quic_address(a) == net::is_quic_address(b) &&
           (a.port() == b.port() || a.port() == 0 || b.port() == 0);
  });
}

Result<Addresses> listen_on(net::Host& host, const Addresses& wanted) {
  Addresses bound;
  for (const Multiaddr& address : wanted) {
    const auto listening = host.listen(address);
    if (!listening) host.stop_listening();
    bound.push_back(TRY(listening));
  }
  return bound;
}

// TCP on IPv4 is enough to serve, so a machine without IPv6, or a build without QUIC, is no error.
Result<Addresses> listen_everywhere(net::Host& host, std::uint16_t port, bool with_quic) {
  Addresses bound{TRY(host.listen(Multiaddr::tcp("0.0.0.0", port)))};
  port = bound.front().port();
  if (const auto v6 = host.listen(Multiaddr::tcp("::", port))) bound.push_back(*v6);
  if (!with_quic) return bound;
  for (const char* everywhere : {"0.0.0.0", "::"}) {
    Result<Multiaddr> listening = host.listen(Multiaddr::quic(everywhere, port));
    if (!listening) listening = host.listen(Multiaddr::quic(everywhere, 0));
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

// The port of a hole punch gives way, because it is open on every interface.
Result<Addresses> open_ports(Network& network,
                             const std::function<Result<Addresses>(net::Host&)>& listen) {
  return network.call([&listen](Network::Parts& parts, Instant) {
    parts.nat.close_port();
    Result<Addresses> bound = listen(parts.host);
    if (bound) parts.identify.set_listen_addresses(runtime::dialable_addresses(*bound));
    return bound;
  });
}

Result<Addresses> listen_by_default(Network& network, repo::Catalog& catalog, bool with_quic,
                                    const Watch& watch) {
  const auto remembered = TRY(catalog.setting(port_setting));
  Result<Addresses> bound;
  for (int attempt = 0; attempt < default_port_attempts; ++attempt) {
    const bool is_own = remembered && attempt == 0;
    const auto port = is_own ? static_cast<std::uint16_t>(*remembered) : random_port();
    // First, so that an error leaves no port open.
    if (!remembered) TRY(catalog.set_setting(port_setting, port));
    bound = open_ports(network,
                       [&](net::Host& host) { return listen_everywhere(host, port, with_quic); });
    if (bound) break;
    if (is_own && watch.on_notice)
      watch.on_notice(bound.error().message + "; using another port this time");
  }
  return bound;
}

Addresses public_first(Addresses addresses) {
  std::ranges::stable_partition(addresses, net::may_be_public);
  return addresses;
}

}  // namespace

Result<Addresses> Listener::parse(const std::vector<std::string>& texts) {
  Addresses addresses;
  for (const std::string& text : texts) {
    Multiaddr& address = addresses.emplace_back(TRY(net::parse_direct_address(text)));
    address.peer.reset();
    if (address.is_ip()) continue;
    return fail(ErrorCode::invalid_argument, "cannot listen on the name {}; give an IP address",
                quote(address.host()));
  }
  return addresses;
}

Result<std::unique_ptr<Listener>> Listener::start(Core& core, const Addresses& wanted,
                                                  bool with_quic, const Watch& watch) {
  const auto network = TRY(core.network());
  const std::scoped_lock lock(core.listening_mutex);
  if (core.listening.empty()) {
    const auto listen = [&wanted](net::Host& host) { return listen_on(host, wanted); };
    core.listening =
        TRY(wanted.empty() ? listen_by_default(*network, core.repo().catalog(), with_quic, watch)
                           : open_ports(*network, listen));
  } else if (!wanted.empty() && !is_bound_as(wanted, core.listening)) {
    return fail(ErrorCode::invalid_argument,
                "this repo is already served on {}; leave out --listen, or give the same",
                core.listening.front().to_string());
  }
  return std::make_unique<Listener>(core);
}

Listener::Listener(Core& core)
    : core_(&core), dialable_(public_first(runtime::dialable_addresses(core.listening))) {
  for (const Multiaddr& address : core.listening) bound_.push_back(address.to_string());
  ++core.listener_count;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws here.
Listener::~Listener() {
  const std::scoped_lock lock(core_->listening_mutex);
  if (--core_->listener_count > 0) return;
  core_->listening.clear();
  core_->running_network()->call([](Network::Parts& parts, Instant) {
    parts.host.stop_listening();
    parts.identify.set_listen_addresses({});
  });
}

Addresses listen_on_any_port(net::Host& host) {
  return runtime::dialable_addresses(listen_everywhere(host, 0, true).value_or(Addresses()));
}

Addresses current_addresses(Core& core) {
  const Addresses listening = core.bound_addresses();
  if (listening.empty()) return {};
  Addresses all = public_first(runtime::dialable_addresses(listening));
  const Addresses circuits = core.running_network()->call(
      [](Network::Parts& parts, Instant) { return parts.identify.circuits(); });
  all.insert(std::ranges::find_if_not(all, net::may_be_public), circuits.begin(), circuits.end());
  return all;
}

Result<Addresses> own_addresses(Core& core) {
  if (Addresses current = current_addresses(core); !current.empty()) return current;
  const std::scoped_lock lock(core.listening_mutex);
  repo::Catalog& catalog = core.repo().catalog();
  const auto remembered = TRY(catalog.setting(port_setting));
  const auto port = remembered ? static_cast<std::uint16_t>(*remembered) : random_port();
  if (!remembered) TRY(catalog.set_setting(port_setting, port));
  return public_first(
      runtime::dialable_addresses({Multiaddr::tcp("0.0.0.0", port), Multiaddr::tcp("::", port)}));
}

std::vector<std::string> with_peer_id(const Addresses& addresses, const net::PeerId& peer) {
  std::vector<std::string> texts;
  for (const Multiaddr& address : addresses)
    texts.push_back(Multiaddr{address.components, peer}.to_string());
  return texts;
}

}  // namespace dagferry::detail
