#include "net/host.hpp"

#include <ranges>

namespace dagferry::net {

ConnectionId Host::add_connection(Multiaddr remote, std::time_t calendar_time, Instant now) {
  const ConnectionId id = ++last_id_;
  if (!remote.peer && !admit(id, remote)) {
    ++turned_away_;
    events_.push_back({id, make_error(ErrorCode::busy, "too many connections")});
    return id;
  }
  Link link(credentials_, remote.peer, calendar_time);
  connections_[id] = std::make_unique<Connection>(id, std::move(remote), std::move(link),
                                                  protocols_, limits_.streams, now);
  active_.insert(id);
  return id;
}

void Host::handle_bytes(ConnectionId id, ByteView input, Instant now) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  Connection& connection = *found->second;
  active_.insert(id);
  const bool was_established = connection.established();
  if (auto handled = connection.handle_bytes(input, now); !handled) {
    return handle_closed(id, handled.error(), now);
  }
  if (was_established || !connection.established()) return;
  events_.push_back({id, std::nullopt});
  if (!leaving_.contains(id)) note_established(id, connection.peer());
}

void Host::handle_closed(ConnectionId id, const Error& error, Instant now) {
  const auto removed = connections_.extract(id);
  if (removed.empty()) return;
  forget(id, *removed.mapped());
  events_.push_back({id, error});
  removed.mapped()->fail_streams(error, now);
  for (Protocol* protocol : protocols_) protocol->on_disconnected(id, error, now);
}

void Host::handle_timeout(Instant now) {
  if (now < wake_at_) return;
  wake_at_ = never;
  std::map<ConnectionId, Error> ending = std::exchange(leaving_, {});
  for (const auto& [id, connection] : connections_) {
    if (connection->poll_timeout() > now) {
      wake_at_ = std::min(wake_at_, connection->poll_timeout());
      continue;
    }
    active_.insert(id);
    if (auto alive = connection->handle_timeout(now); !alive) ending.emplace(id, alive.error());
  }
  for (const auto& [id, error] : ending) handle_closed(id, error, now);
}

void Host::poll_transmit(ConnectionId id, Bytes& out, Instant now) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  if (auto polled = found->second->poll_transmit(out); !polled) {
    handle_closed(id, polled.error(), now);
  }
}

void Host::handle_transmitted(ConnectionId id, Instant now) {
  if (Connection* connection = activate(id)) connection->handle_transmitted(now);
}

std::set<ConnectionId> Host::take_active() {
  for (const ConnectionId id : active_) {
    const auto found = connections_.find(id);
    if (found != connections_.end()) wake_at_ = std::min(wake_at_, found->second->poll_timeout());
  }
  return std::exchange(active_, {});
}

std::optional<Host::Event> Host::poll_event() {
  if (events_.empty()) return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

const Connection* Host::connection(ConnectionId id) const {
  const auto found = connections_.find(id);
  if (found == connections_.end() || !found->second->established()) return nullptr;
  return found->second.get();
}

std::optional<ConnectionId> Host::find_connection(const PeerId& peer) const {
  const auto known = by_peer_.find(peer);
  return known == by_peer_.end() ? std::nullopt : std::optional(*known->second.rbegin());
}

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

std::optional<StreamRef> Host::open_stream(ConnectionId id, Protocol& protocol) {
  Connection* connection = activate(id);
  if (connection == nullptr) return std::nullopt;
  return StreamRef{id, connection->open_stream(protocol)};
}

void Host::write(StreamRef stream, SharedBytes data) {
  if (Connection* found = activate(stream.connection)) found->write(stream.id, std::move(data));
}

void Host::close_stream(StreamRef stream) {
  if (Connection* found = activate(stream.connection)) found->close_stream(stream.id);
}

void Host::reset_stream(StreamRef stream) {
  if (Connection* found = activate(stream.connection)) found->reset_stream(stream.id);
}

void Host::release_credit(StreamRef stream, std::size_t bytes, Instant now) {
  if (Connection* found = activate(stream.connection)) {
    found->session().release_credit(stream.id, bytes, now);
  }
}

std::size_t Host::send_credit(StreamRef stream) const {
  if (connection(stream.connection) == nullptr) return 0;
  return connections_.at(stream.connection)->session().send_credit(stream.id);
}

void Host::hurry(ConnectionId id, Duration patience, Instant until) {
  if (Connection* connection = activate(id)) connection->session().hurry(patience, until);
}

void Host::disconnect(ConnectionId id, Error why) {
  if (!connections_.contains(id) || !leaving_.emplace(id, std::move(why)).second) return;
  forget(id, *connections_.at(id));
  if (Connection* connection = activate(id)) connection->session().go_away();
  wake_at_ = Instant::min();
}

Connection* Host::activate(ConnectionId id) {
  const auto found = connections_.find(id);
  if (found == connections_.end() || !found->second->established()) return nullptr;
  active_.insert(id);
  return found->second.get();
}

}  // namespace dagferry::net
