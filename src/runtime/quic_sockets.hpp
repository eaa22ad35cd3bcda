#pragma once

#include <boost/asio/steady_timer.hpp>

#include "net/quic/quic_transport.hpp"
#include "runtime/loop.hpp"
#include "runtime/udp_socket.hpp"

namespace dagferry::runtime {

// Moves datagrams between the system's sockets and a host's QUIC transport, and keeps time for it,
// on the loop's thread.
class QuicSockets final : private net::QuicTransport::Sockets {
 public:
  QuicSockets(Loop& loop, net::Host& host) : loop_(&loop), transport_(host, *this) {}

  // Sends what the host has. True if that may have given it more to do.
  bool flush(Instant now);
  // Ends every connection. It blocks until each peer has our last bytes, for at most a second.
  void say_goodbye();

 private:
  using Endpoint = net::quic::Endpoint;
  using SocketPtr = std::shared_ptr<UdpSocket>;

  Result<Endpoint> open(const Endpoint& address) override;
  void close(const Endpoint& socket) override;
  Result<void> send(const Endpoint& socket, const net::quic::Datagrams& datagrams) override;
  [[nodiscard]] bool is_full(const Endpoint& socket) const override;
  [[nodiscard]] std::time_t calendar_time() const override { return std::time(nullptr); }

  void await_readable(const SocketPtr& socket);
  void read(const SocketPtr& socket);
  // True if more may be waiting.
  bool receive(UdpSocket& socket, Instant now);
  void await_writable(const SocketPtr& socket);
  void set_timer();

  Loop* loop_;
  net::QuicTransport transport_;
  std::map<Endpoint, SocketPtr> sockets_;
  boost::asio::steady_timer timer_{loop_->context()};
  Instant timer_due_ = never;
  // One buffer serves every socket, because the transport consumes all that it is given.
  Buffer input_;
};

}  // namespace dagferry::runtime
