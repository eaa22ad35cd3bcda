#include "runtime/tcp_sockets.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>

#include "net/public_address.hpp"

namespace dagferry::runtime {
namespace {

constexpr std::size_t socket_read_bytes = 512 << 10;
// Otherwise the kernel takes megabytes at once, and a pong waits behind them on a slow link.
constexpr int socket_unsent_bytes_max = 128 << 10;
// When descriptors run out, a waiting connection would wake us without end.
constexpr Duration peer_accept_retry_delay = std::chrono::milliseconds(100);
// After the peer's NAT has refused a punch that came too early.
constexpr Duration punch_retry_delay = std::chrono::milliseconds(200);

void share_port(int descriptor) {
  const int on = 1;
  ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
}

boost::asio::ip::tcp::endpoint to_endpoint(const net::Multiaddr& address) {
  boost::system::error_code already_validated;
  return {boost::asio::ip::make_address(address.host(), already_validated), address.port()};
}

net::Multiaddr to_multiaddr(const boost::asio::ip::tcp::endpoint& endpoint) {
  // The zone of a link-local address is no part of /ip6.
  const std::string ip = endpoint.address().to_string();
  return net::Multiaddr::tcp(ip.substr(0, ip.find('%')), endpoint.port());
}

}  // namespace

TcpSockets::TcpSockets(Loop& loop, net::Host& host)
    : loop_(&loop),
      host_(&host),
      transport_(host, *this, net::Credentials(host.key())),
      input_(socket_read_bytes) {}

Result<net::Multiaddr> TcpSockets::listen(const net::Multiaddr& address) {
  const auto endpoint = to_endpoint(address);
  const auto acceptor = std::make_shared<Acceptor>(loop_->context());
  try {
    acceptor->open(endpoint.protocol());
    acceptor->set_option(Acceptor::reuse_address(true));
    if (endpoint.address().is_v6()) acceptor->set_option(boost::asio::ip::v6_only(true));
    acceptor->bind(endpoint);
    acceptor->listen();
    // Only now, so that a second program which listens on the port still fails.
    share_port(acceptor->native_handle());
    acceptors_.push_back(acceptor);
    accept(acceptor);
    return to_multiaddr(acceptor->local_endpoint());
  } catch (const boost::system::system_error& error) {
    return fail_system("cannot listen on " + address.to_string(), error.code().value());
  }
}

void TcpSockets::stop_listening() {
  for (const auto& acceptor : std::exchange(acceptors_, {})) {
    // A forked child shares the socket, and would keep the port open.
    ::shutdown(acceptor->native_handle(), SHUT_RD);
    acceptor->close();
  }
}

void TcpSockets::accept(const std::shared_ptr<Acceptor>& acceptor) {
  if (!acceptor->is_open()) return;
  acceptor->async_accept(
      [=, this](boost::system::error_code error, boost::asio::ip::tcp::socket accepted) {
        if (error)
          return loop_->after(peer_accept_retry_delay, [=, this](Instant) { accept(acceptor); });
        accept(acceptor);
        admit(std::move(accepted));
      });
}

void TcpSockets::admit(boost::asio::ip::tcp::socket accepted) {
  boost::system::error_code error;
  const auto remote = accepted.remote_endpoint(error);
  if (error) return;
  loop_->run([&](Instant now) {
    const auto id = transport_.handle_accepted(to_multiaddr(remote), now);
    if (id) begin(sockets_[*id] = std::make_shared<Socket>(std::move(accepted), *id));
  });
}

void TcpSockets::connect(net::ConnectionId id, const net::Multiaddr& address) {
  const auto socket = std::make_shared<Socket>(boost::asio::ip::tcp::socket(loop_->context()), id);
  sockets_[id] = socket;
  connect_from(socket, address, bind_to_listening_port(socket->handle, address));
}

void TcpSockets::connect_from(const SocketPtr& socket, const net::Multiaddr& address,
                              bool shares_port) {
  socket->handle.async_connect(to_endpoint(address), [=, this](boost::system::error_code error) {
    if (!sockets_.contains(socket->id)) return;
    // Another connection joins these two ports already.
    if (shares_port && error == boost::system::errc::address_not_available) {
      socket->handle = boost::asio::ip::tcp::socket(loop_->context());
      return connect_from(socket, address, false);
    }
    loop_->run([&](Instant now) {
      if (error)
        return host_->handle_closed(socket->id, {ErrorCode::unreachable, error.message()}, now);
      begin(socket);
      flush(socket->id, now);
    });
  });
}

// A NAT then gives all our connections one outer port, which a relay can tell us.
bool TcpSockets::bind_to_listening_port(boost::asio::ip::tcp::socket& socket,
                                        const net::Multiaddr& address) {
  if (net::is_loopback(address)) return false;
  for (const auto& acceptor : acceptors_) {
    boost::system::error_code error;
    const auto local = acceptor->local_endpoint(error);
    if (error || local.protocol() != to_endpoint(address).protocol() ||
        local.address().is_loopback() || socket.open(local.protocol(), error))
      continue;
    share_port(socket.native_handle());
    if (!socket.bind({local.protocol(), local.port()}, error)) return true;
    std::ignore = socket.close(error);
  }
  return false;
}

void TcpSockets::punch(const net::Multiaddr& address, Instant now) {
  punch_until(address, now + net::punch_time, now);
}

// The two SYNs cross, which makes one connection. We then take the listener's part in it.
void TcpSockets::punch_until(const net::Multiaddr& address, Instant until, Instant now) {
  const auto socket = std::make_shared<boost::asio::ip::tcp::socket>(loop_->context());
  if (until <= now || !bind_to_listening_port(*socket, address)) return;
  socket->async_connect(to_endpoint(address), [=, this](boost::system::error_code error) {
    if (!error) return admit(std::move(*socket));
    if (error != boost::asio::error::connection_refused) return;
    loop_->after(punch_retry_delay, [=, this](Instant at) { punch_until(address, until, at); });
  });
  loop_->after(until - now, [weak = std::weak_ptr(socket)](Instant) {
    boost::system::error_code ignored;
    if (const auto pending = weak.lock()) std::ignore = pending->close(ignored);
  });
}

void TcpSockets::begin(const SocketPtr& socket) {
  const int descriptor = socket->handle.native_handle();
  const int on = 1;
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &socket_unsent_bytes_max, sizeof(int));
  socket->writable = true;
  await_readable(socket);
}

void TcpSockets::close(net::ConnectionId id) {
  const auto removed = sockets_.extract(id);
  boost::system::error_code ignored;
  if (!removed.empty()) std::ignore = removed.mapped()->handle.close(ignored);
}

net::LinkStats TcpSockets::acknowledgements(net::ConnectionId id) const {
  Socket& socket = *sockets_.at(id);
  unsigned queued = 0;
  if (::ioctl(socket.handle.native_handle(), SIOCOUTQ, &queued) != 0) return {};
  return {socket.written_bytes - std::min<std::uint64_t>(queued, socket.written_bytes), queued};
}

void TcpSockets::await_readable(const SocketPtr& socket) {
  socket->handle.async_wait(boost::asio::socket_base::wait_read, [=, this](auto) { read(socket); });
}

void TcpSockets::read(const SocketPtr& socket) {
  if (!socket->handle.is_open()) return;
  const MutableBytes room = input_.span();
  const ssize_t size =
      ::recv(socket->handle.native_handle(), room.data(), room.size(), MSG_DONTWAIT);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return await_readable(socket);
  if (size <= 0) {
    const Error lost{ErrorCode::disconnected, size == 0 ? "the peer closed the connection"
                                                        : std::system_category().message(errno)};
    return loop_->run([&](Instant now) { host_->handle_closed(socket->id, lost, now); });
  }
  const ByteView input = room.first(static_cast<std::size_t>(size));
  loop_->run([&](Instant now) { transport_.handle_bytes(socket->id, input, now); });
  if (input.size() < room.size()) return await_readable(socket);
  boost::asio::post(loop_->context(), [=, this] { read(socket); });
}

bool TcpSockets::flush(Instant now) {
  bool has_more = false;
  for (const net::ConnectionId id : transport_.take_active()) has_more = flush(id, now) || has_more;
  return has_more;
}

bool TcpSockets::flush(net::ConnectionId id, Instant now) {
  const auto found = sockets_.find(id);
  if (found == sockets_.end()) return false;
  const SocketPtr socket = found->second;
  if (!socket->writable || socket->unsent.size() > 0) return false;
  output_.clear();
  transport_.poll_transmit(id, output_, now);
  // If that closed the connection, the protocols have news.
  if (output_.empty()) return !socket->handle.is_open();
  const ByteView rest = write(*socket, output_);
  if (rest.empty()) {
    transport_.handle_transmitted(id, now);
    return true;
  }
  socket->unsent = Buffer::copy_of(rest);
  await_writable(socket);
  return false;
}

// Returns what the kernel did not take.
ByteView TcpSockets::write(Socket& socket, ByteView bytes) {
  const ssize_t size = ::send(socket.handle.native_handle(), bytes.data(), bytes.size(),
                              MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size >= 0) {
    socket.written_bytes += static_cast<std::size_t>(size);
    return bytes.subspan(static_cast<std::size_t>(size));
  }
  socket.writable = errno == EAGAIN || errno == EINTR;
  return bytes;
}

void TcpSockets::await_writable(const SocketPtr& socket) {
  if (!socket->writable) return;
  socket->handle.async_wait(boost::asio::socket_base::wait_write, [=, this](auto) {
    if (!socket->handle.is_open()) return;
    socket->unsent = socket->unsent.share(write(*socket, socket->unsent.view()));
    if (socket->unsent.size() > 0) return await_writable(socket);
    socket->unsent = {};
    loop_->run([&](Instant now) { transport_.handle_transmitted(socket->id, now); });
  });
}

void TcpSockets::say_goodbye(Instant now) {
  for (const auto& [id, socket] : sockets_) {
    host_->disconnect(id, {ErrorCode::interrupted, "the node is closing"});
  }
  flush(now);
}

}  // namespace dagferry::runtime
