#include "net/relay/observed_addresses.hpp"

#include <ranges>

#include "net/public_address.hpp"

namespace dagferry::net {

void ObservedAddresses::refresh(ConnectionId connection, Instant now) {
  std::erase_if(by_relay_, [now](const auto& one) { return one.second.began + kept_for < now; });
  const Connection& open = *host_->connection(connection);
  const Multiaddr relay{open.remote().components, open.peer()};
  if (is_loopback(relay) || identify_->listen_addresses().empty()) return;
  const auto [observation, is_new] = by_relay_.try_emplace(open.peer());
  if (!is_new && now < observation->second.began + fresh_for) return;
  observation->second.began = now;
  ask(connection);
  identify_->ask(connection, [this, relay, now](const Result<PeerInfo>& info) {
    for (const bool over_quic : {false, true}) {
      if (info) probe(relay, *info, over_quic, now);
    }
  });
}

// A relay in a cloud lists private addresses, so only the port is taken from its list.
void ObservedAddresses::probe(const Multiaddr& relay, const PeerInfo& info, bool over_quic,
                              Instant now) {
  const auto has_transport = over_quic ? is_quic_address : is_tcp_address;
  for (const Connection* open : host_->connections_of(relay.peer.value_or(PeerId()))) {
    if (has_transport(open->remote()) && host_->was_made_while_listening(open->id()))
      return ask(open->id());
  }
  const auto listed = std::ranges::find_if(info.addresses, [&](const Multiaddr& one) {
    return has_transport(one) && one.starts_with(relay.components.front().code);
  });
  if (listed == info.addresses.end()) return;
  Multiaddr address{has_transport(relay) ? relay.components : listed->components, relay.peer};
  address.components.front() = relay.components.front();
  if (const Result<ConnectionId> connection = host_->connect(address, now)) {
    probes_.insert(*connection);
    host_->handle_dialled(*connection, true, true, now);
  }
}

void ObservedAddresses::handle_connected(ConnectionId connection) {
  if (probes_.erase(connection) > 0) ask(connection);
}

void ObservedAddresses::ask(ConnectionId connection) {
  if (!host_->was_made_while_listening(connection)) return;
  const Connection& open = *host_->connection(connection);
  identify_->ask(connection,
                 [this, relay = open.peer(),
                  over_quic = is_quic_address(open.remote())](const Result<PeerInfo>& info) {
                   const auto observation = by_relay_.find(relay);
                   if (info && info->observed && observation != by_relay_.end())
                     observation->second.addresses[over_quic] = info->observed->without_peer();
                 });
}

std::vector<Multiaddr> ObservedAddresses::seen_by(const PeerId& relay) const {
  const auto found = by_relay_.find(relay);
  if (found == by_relay_.end()) return {};
  const auto addresses = std::views::values(found->second.addresses);
  return {addresses.begin(), addresses.end()};
}

}  // namespace dagferry::net
