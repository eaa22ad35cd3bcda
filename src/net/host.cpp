#include "net/host.hpp"

#include <ranges>

namespace dagferry::net {
namespace {

// Long enough for the next request of the same look-up, or for a fetch that it has led to.
constexpr Duration background_linger = std::chrono::seconds(3);
// Beyond this many, a peer can keep such a connection with a stream of its own only for a while.
constexpr std::size_t background_connections_max = 256;
constexpr Duration background_overtime = std::chrono::seconds(30);

}  // namespace

std::size_t Host::connection_count() const { return connections_.size() - dialer_.attempt_count(); }

std::set<PeerId> Host::peers() const {
  const auto all = std::views::keys(by_peer_);
  return {all.begin(), all.end()};
}

std::vector<const Connection*> Host::connections_of(const PeerId& peer) const {
  std::vector<const Connection*> all;
  const auto known = by_peer_.find(peer);
  if (known == by_peer_.end()) return all;
  for (const ConnectionId id : known->second) all.push_back(connections_.at(id).get());
  return all;
}

Result<Transport*> Host::transport_for(const Multiaddr& address) const {
  if (address.is_name()) return fail(ErrorCode::invalid_argument, "it is not an IP address");
  Result<void> usable = fail(ErrorCode::unsupported, "there is no transport");
  for (Transport* transport : transports_) {
    usable = transport->check(address);
    if (usable) return transport;
  }
  return std::unexpected(usable.error());
}

Result<Multiaddr> Host::listen(const Multiaddr& address) {
  const auto transport = transport_for(address);
  if (!transport) return fail("cannot listen on " + address.to_string(), transport.error());
  Result<Multiaddr> bound = (*transport)->listen(address);
  if (bound) listening_from_ = std::min(listening_from_, last_id_ + 1);
  return bound;
}

void Host::stop_listening() {
  for (Transport* transport : transports_) transport->stop_listening();
  listening_from_ = std::numeric_limits<ConnectionId>::max();
}

void Host::punch(const Multiaddr& address, Instant now) {
  if (const auto transport = transport_for(address)) (*transport)->punch(address, now);
}

Result<ConnectionId> Host::connect(const Multiaddr& address, Instant now) {
  Transport* transport = TRY(transport_for(address));
  if (!address.peer) return fail(ErrorCode::invalid_argument, "it lacks a peer ID");
  const ConnectionId id = ++last_id_;
  add(id, address, transport->dial(id, address), now);
  return id;
}

void Host::handle_dialled(ConnectionId id, bool is_background, bool is_new, Instant now) {
  if (!is_background) background_.erase(id);
  if (is_background && is_new) background_[id] = now;
  keep_open(id, now + background_linger);
}

void Host::keep_open(ConnectionId id, Instant until) {
  const auto found = background_.find(id);
  if (found == background_.end()) return;
  found->second = std::max(found->second, until);
  sweep_at_ = std::min(sweep_at_, found->second);
}

void Host::sweep(Instant now) {
  sweep_at_ = never;
  for (const auto& [id, until] : std::map(background_)) {
    const bool is_in_the_way =
        background_.size() > background_connections_max && until <= now - background_overtime;
    if (!pinned_.contains(id) &&
        (is_in_the_way || (until <= now && connections_.at(id)->is_idle()))) {
      disconnect(id, {ErrorCode::disconnected, "the connection is no longer needed"});
    } else {
      sweep_at_ = std::min(sweep_at_, std::max(until, now + background_linger));
    }
  }
}

std::optional<ConnectionId> Host::accept(const Multiaddr& remote, Instant now,
                                         const MakeSession& make) {
  const ConnectionId id = ++last_id_;
  const InboundLimiter::Decision decision = inbound_.admit(id, remote, [this](ConnectionId other) {
    return !pinned_.contains(other) && connections_.at(other)->is_idle();
  });
  for (const InboundLimiter::Eviction& eviction : decision.evictions) reject(eviction);
  if (!decision.admitted) {
    ++rejected_count_;
    return std::nullopt;
  }
  add(id, remote, make(id), now);
  return id;
}

void Host::add(ConnectionId id, const Multiaddr& remote, std::unique_ptr<Session> session,
               Instant now) {
  connections_[id] = std::make_unique<Connection>(id, remote, std::move(session), protocols_, now);
  wake_for(*connections_[id]);
}

void Host::handle_input(ConnectionId id, Instant now, const Input& input) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  Connection& connection = *found->second;
  const bool was_established = connection.established();
  if (auto handled = input(connection.listener_at(now)); !handled) {
    return handle_closed(id, handled.error(), now);
  }
  wake_for(connection);
  if (was_established || !connection.established() || closing_.contains(id)) return;
  handle_established(id, connection.peer(), now);
}

void Host::handle_established(ConnectionId id, const PeerId& peer, Instant now) {
  by_peer_[peer].insert(id);
  if (const auto eviction = inbound_.establish(id, by_peer_[peer])) reject(*eviction);
  // The transfers on a circuit then start again, on the direct connection.
  for (const Connection* other : connections_of(peer)) {
    if (other->is_relayed() && other->remote().peer && !connections_.at(id)->is_relayed())
      disconnect(other->id(), {ErrorCode::disconnected, "a direct connection took its place"});
  }
  dialer_.handle_outcome(id, {}, now);
  dialer_.handle_established(*connections_.at(id), now);
  for (ConnectionObserver* observer : observers_) observer->on_connected(id, now);
}

void Host::handle_closed(ConnectionId id, const Error& error, Instant now) {
  const auto removed = connections_.extract(id);
  if (removed.empty()) return;
  forget(id, *removed.mapped());
  if (removed.mapped()->established()) {
    for (ConnectionObserver* observer : observers_) observer->on_closing(*removed.mapped());
  }
  removed.mapped()->close(error, now);
  dialer_.handle_outcome(id, std::unexpected(error), now);
  for (ConnectionObserver* observer : observers_) observer->on_disconnected(id, error, now);
}

void Host::handle_timeout(Instant now) {
  // First, so that a circuit sends its goodbye before it is closed.
  alarms_.handle_timeout(now);
  if (sweep_at_ <= now) sweep(now);
  if (wake_at_ <= now) {
    wake_at_ = never;
    std::map<ConnectionId, Error> ending = std::exchange(closing_, {});
    for (const auto& [id, connection] : connections_) {
      if (connection->poll_timeout() <= now) {
        if (auto alive = connection->handle_timeout(now); !alive) ending.emplace(id, alive.error());
      }
      if (!ending.contains(id)) wake_for(*connection);
    }
    for (const auto& [id, error] : ending) handle_closed(id, error, now);
  }
  dialer_.handle_timeout(now);
}

std::optional<ConnectionId> Host::find_connection(const PeerId& peer) const {
  const auto known = by_peer_.find(peer);
  if (known == by_peer_.end()) return std::nullopt;
  for (const ConnectionId id : std::views::reverse(known->second)) {
    if (!connections_.at(id)->is_limited()) return id;
  }
  return std::nullopt;
}

LinkStats Host::link_stats(ConnectionId id) const {
  Connection* found = established(id);
  if (found == nullptr) return {};
  LinkStats stats = found->session().stats();
  stats.is_relayed = found->is_relayed();
  return stats;
}

std::optional<StreamRef> Host::open_stream(ConnectionId id, Protocol& protocol) {
  Connection* found = established(id);
  if (found == nullptr) return std::nullopt;
  return StreamRef{id, found->open_stream(protocol)};
}

void Host::write(StreamRef stream, SharedBytes data) {
  if (Connection* found = established(stream.connection)) found->write(stream.id, std::move(data));
}

void Host::close_stream(StreamRef stream) {
  if (Connection* found = established(stream.connection)) {
    found->close_stream(stream.id);
    wake_for(*found);
  }
}

void Host::reset_stream(StreamRef stream) {
  if (Connection* found = established(stream.connection)) found->reset_stream(stream.id);
}

void Host::release_credit(StreamRef stream, std::size_t bytes, Instant now) {
  if (Connection* found = established(stream.connection)) {
    found->session().release_credit(stream.id, bytes, now);
  }
}

void Host::fix_window(StreamRef stream, std::uint32_t bytes) {
  if (Connection* found = established(stream.connection))
    found->session().fix_window(stream.id, bytes);
}

std::size_t Host::send_credit(StreamRef stream) const {
  Connection* found = established(stream.connection);
  return found != nullptr ? found->session().send_credit(stream.id) : 0;
}

void Host::shorten_keepalive(ConnectionId id, Duration patience, Instant until) {
  if (Connection* found = established(id)) {
    found->session().shorten_keepalive(patience, until);
    wake_for(*found);
  }
}

void Host::allow_extra_streams(ConnectionId id, std::size_t count) {
  if (Connection* found = established(id)) found->session().allow_extra_streams(count);
}

void Host::disconnect(ConnectionId id, Error why) {
  if (!connections_.contains(id) || !closing_.emplace(id, std::move(why)).second) return;
  forget(id, *connections_.at(id));
  if (Connection* found = established(id)) found->session().go_away();
  wake_at_ = Instant::min();
}

Connection* Host::established(ConnectionId id) const {
  const auto found = connections_.find(id);
  return found != connections_.end() && found->second->established() ? found->second.get()
                                                                     : nullptr;
}

void Host::wake_for(const Connection& connection) {
  wake_at_ = std::min(wake_at_, connection.poll_timeout());
}

void Host::reject(const InboundLimiter::Eviction& eviction) {
  ++rejected_count_;
  disconnect(eviction.connection, {ErrorCode::disconnected, std::string(eviction.reason)});
}

void Host::forget(ConnectionId id, const Connection& connection) {
  inbound_.forget(id);
  background_.erase(id);
  const auto known = connection.established() ? by_peer_.find(connection.peer()) : by_peer_.end();
  if (known == by_peer_.end()) return;
  known->second.erase(id);
  if (known->second.empty()) by_peer_.erase(known);
}

}  // namespace dagferry::net
