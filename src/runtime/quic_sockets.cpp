#include "runtime/quic_sockets.hpp"

#include <poll.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

namespace dagferry::runtime {

Result<net::quic::Endpoint> QuicSockets::open(const Endpoint& address) {
  const auto socket = std::make_shared<UdpSocket>(loop_->context());
  TRY(socket->bind(address));
  if (input_.size() == 0) input_ = Buffer(UdpSocket::batches_max * UdpSocket::batch_bytes_max);
  sockets_[socket->address()] = socket;
  await_readable(socket);
  return socket->address();
}

void QuicSockets::close(const Endpoint& socket) {
  const auto removed = sockets_.extract(socket);
  boost::system::error_code ignored;
  if (!removed.empty()) std::ignore = removed.mapped()->handle().close(ignored);
}

Result<void> QuicSockets::send(const Endpoint& socket, const net::quic::Datagrams& datagrams) {
  const SocketPtr& found = sockets_.at(socket);
  const bool was_full = found->is_full();
  TRY(found->send(datagrams));
  if (!was_full && found->is_full()) await_writable(found);
  return {};
}

bool QuicSockets::is_full(const Endpoint& socket) const { return sockets_.at(socket)->is_full(); }

void QuicSockets::await_readable(const SocketPtr& socket) {
  socket->handle().async_wait(boost::asio::socket_base::wait_read,
                              [=, this](auto) { read(socket); });
}

void QuicSockets::read(const SocketPtr& socket) {
  if (!socket->handle().is_open()) return;
  bool has_more = false;
  loop_->run([&](Instant now) { has_more = receive(*socket, now); });
  if (!has_more) return await_readable(socket);
  boost::asio::post(loop_->context(), [=, this] { read(socket); });
}

bool QuicSockets::receive(UdpSocket& socket, Instant now) {
  const std::vector<net::quic::Datagrams> received = socket.receive(input_.span());
  for (const auto& datagrams : received) {
    transport_.handle_datagrams(socket.address(), datagrams, now);
  }
  for (const auto& [remote, quoted] : socket.take_refusals()) {
    transport_.handle_refusal(remote, quoted, now);
  }
  return received.size() == UdpSocket::batches_max;
}

void QuicSockets::await_writable(const SocketPtr& socket) {
  socket->handle().async_wait(boost::asio::socket_base::wait_write, [=, this](auto) {
    if (!socket->handle().is_open()) return;
    socket->send_kept();
    if (socket->is_full()) return await_writable(socket);
    loop_->run([](Instant) {});
  });
}

bool QuicSockets::flush(Instant now) {
  const bool has_more = transport_.flush(now);
  set_timer();
  return has_more;
}

void QuicSockets::set_timer() {
  const Instant due = transport_.poll_timeout();
  if (due >= timer_due_) return;
  timer_due_ = due;
  timer_.expires_at(due);
  timer_.async_wait([this](boost::system::error_code cancelled) {
    if (cancelled) return;
    timer_due_ = never;
    loop_->run([this](Instant now) { transport_.handle_timeout(now); });
  });
}

// It waits by itself, because the loop would also run the state machines, which have stopped.
void QuicSockets::say_goodbye() {
  using std::chrono::steady_clock;
  transport_.say_goodbye();
  while (transport_.has_connections()) {
    if (transport_.flush(steady_clock::now())) continue;
    std::vector<pollfd> waits;
    waits.reserve(sockets_.size());
    for (const auto& [address, socket] : sockets_) {
      const auto events = static_cast<short>(socket->is_full() ? POLLIN | POLLOUT : POLLIN);
      waits.push_back({socket->handle().native_handle(), events});
    }
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(
        std::max(transport_.poll_timeout() - steady_clock::now(), Duration()));
    ::poll(waits.data(), waits.size(), static_cast<int>(wait.count()));
    const Instant now = steady_clock::now();
    for (const auto& [address, socket] : sockets_) {
      socket->send_kept();
      receive(*socket, now);
    }
    transport_.handle_timeout(now);
  }
}

}  // namespace dagferry::runtime
