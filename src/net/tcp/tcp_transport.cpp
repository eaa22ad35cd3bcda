#include "net/tcp/tcp_transport.hpp"

namespace dagferry::net {

TcpTransport::TcpTransport(Host& host, Sockets& sockets, Credentials credentials)
    : host_(&host), sockets_(&sockets), credentials_(std::move(credentials)) {
  host.add_transport(*this);
}

Result<void> TcpTransport::check(const Multiaddr& address) const {
  if (sockets_->takes(address)) return {};
  return fail(ErrorCode::invalid_argument, "no transport takes such an address");
}

std::unique_ptr<Session> TcpTransport::dial(ConnectionId id, const Multiaddr& address) {
  sockets_->connect(id, address);
  return make_session(id, address.peer);
}

std::optional<ConnectionId> TcpTransport::handle_accepted(const Multiaddr& remote, Instant now) {
  return host_->accept(remote, now, [this](ConnectionId id) { return make_session(id, {}); });
}

std::unique_ptr<Session> TcpTransport::make_session(ConnectionId id,
                                                    std::optional<PeerId> expected) {
  Carrier& carrier = *this;
  auto session = std::make_unique<TcpSession>(
      id, carrier, Upgrader(credentials_, std::move(expected), sockets_->calendar_time()),
      host_->limits().streams);
  sessions_[id] = session.get();
  active_.insert(id);
  return session;
}

void TcpTransport::handle_bytes(ConnectionId id, ByteView input, Instant now) {
  host_->handle_input(id, now, [&](Session::Listener& listener) {
    return sessions_.at(id)->handle_bytes(input, now, listener);
  });
}

void TcpTransport::poll_transmit(ConnectionId id, Bytes& out, Instant now) {
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return;
  if (auto polled = found->second->poll_transmit(out); !polled) {
    out.clear();
    host_->handle_closed(id, polled.error(), now);
  }
}

void TcpTransport::handle_transmitted(ConnectionId id, Instant now) {
  host_->handle_input(id, now, [&](Session::Listener& listener) {
    sessions_.at(id)->handle_transmitted(listener);
    return Result<void>();
  });
}

void TcpTransport::on_output(ConnectionId id) {
  active_.insert(id);
  sockets_->on_active();
}

void TcpTransport::on_close(ConnectionId id) {
  sessions_.erase(id);
  active_.erase(id);
  sockets_->close(id);
}

}  // namespace dagferry::net
