#include "runtime/tcp_sockets.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>

namespace dagferry::runtime {
namespace {

constexpr std::size_t socket_read_bytes = 512 << 10;
// Otherwise the kernel takes megabytes at once, and a pong waits behind them on a slow link.
constexpr int socket_unsent_bytes_max = 128 << 10;
// When descriptors run out, a waiting connection would wake us without end.
constexpr Duration peer_accept_retry_delay = std::chrono::milliseconds(100);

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
    acceptors_.push_back(acceptor);
    accept(acceptor);
    return to_multiaddr(acceptor->local_endpoint());
  } catch (const boost::system::system_error& error) {
    return fail_system("cannot listen on " + address.to_string(), error.code().value());
  }
}

void TcpSockets::stop_listening() {
  for (const auto& acceptor : std::exchange(acceptors_, {})) acceptor->close();
}

void TcpSockets::accept(const std::shared_ptr<Acceptor>& acceptor) {
  if (!acceptor->is_open()) return;
  acceptor->async_accept(
      [=, this](boost::system::error_code error, boost::asio::ip::tcp::socket accepted) {
        if (error)
          return loop_->after(peer_accept_retry_delay, [=, this](Instant) { accept(acceptor); });
        const auto remote = accepted.remote_endpoint(error);
        accept(acceptor);
        if (error) return;
        loop_->run([&](Instant now) {
          const auto id = transport_.handle_accepted(to_multiaddr(remote), now);
          if (id) begin(sockets_[*id] = std::make_shared<Socket>(std::move(accepted), *id));
        });
      });
}

void TcpSockets::connect(net::ConnectionId id, const net::Multiaddr& address) {
  const auto socket = std::make_shared<Socket>(boost::asio::ip::tcp::socket(loop_->context()), id);
  sockets_[id] = socket;
  socket->handle.async_connect(to_endpoint(address), [=, this](boost::system::error_code error) {
    if (!sockets_.contains(id)) return;
    loop_->run([&](Instant now) {
      if (error) return host_->handle_closed(id, {ErrorCode::unreachable, error.message()}, now);
      begin(socket);
      flush(id, now);
    });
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
