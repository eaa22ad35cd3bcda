#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "net/tcp/tcp_transport.hpp"
#include "runtime/loop.hpp"

namespace dagferry::runtime {

// Moves bytes between the system's sockets and a host's TCP transport, on the loop's thread.
class TcpSockets final : private net::TcpTransport::Sockets {
 public:
  TcpSockets(Loop& loop, net::Host& host);

  // Sends what the host has. True if that may have given it more to do.
  bool flush(Instant now);
  // Tells each peer that we are closing, as far as its socket takes that at once.
  void say_goodbye(Instant now);

 private:
  using Acceptor = boost::asio::ip::tcp::acceptor;

  struct Socket {
    boost::asio::ip::tcp::socket handle;
    net::ConnectionId id = 0;
    // Not before it has connected, nor after a failed write. What has arrived can still be read
    // then, so the reading side reports the end.
    bool writable = false;
    // What the kernel has not taken yet.
    SharedBytes unsent;
    std::uint64_t written_bytes = 0;
  };
  using SocketPtr = std::shared_ptr<Socket>;

  void connect(net::ConnectionId id, const net::Multiaddr& address) override;
  void punch(const net::Multiaddr& address, Instant now) override;
  void close(net::ConnectionId id) override;
  Result<net::Multiaddr> listen(const net::Multiaddr& address) override;
  void stop_listening() override;
  [[nodiscard]] net::LinkStats acknowledgements(net::ConnectionId id) const override;
  [[nodiscard]] std::time_t calendar_time() const override { return std::time(nullptr); }

  void accept(const std::shared_ptr<Acceptor>& acceptor);
  void admit(boost::asio::ip::tcp::socket accepted);
  void connect_from(const SocketPtr& socket, const net::Multiaddr& address, bool shares_port);
  bool bind_to_listening_port(boost::asio::ip::tcp::socket& socket, const net::Multiaddr& address);
  void punch_until(const net::Multiaddr& address, Instant until, Instant now);
  void begin(const SocketPtr& socket);
  void await_readable(const SocketPtr& socket);
  void read(const SocketPtr& socket);
  bool flush(net::ConnectionId id, Instant now);
  static ByteView write(Socket& socket, ByteView bytes);
  void await_writable(const SocketPtr& socket);

  Loop* loop_;
  net::Host* host_;
  net::TcpTransport transport_;
  std::vector<std::shared_ptr<Acceptor>> acceptors_;
  std::map<net::ConnectionId, SocketPtr> sockets_;
  // One buffer serves every socket, because the transport consumes all that it is given.
  Buffer input_;
  Bytes output_;
};

}  // namespace dagferry::runtime
