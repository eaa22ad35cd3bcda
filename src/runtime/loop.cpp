#include "runtime/loop.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

namespace dagferry::runtime {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using SystemError = boost::system::error_code;

constexpr std::size_t read_bytes = 512 << 10;
// Otherwise the kernel takes megabytes at once, and a pong waits behind them on a slow link.
constexpr int unsent_bytes_max = 128 << 10;
// When descriptors run out, a waiting connection would wake us without end.
constexpr Duration accept_retry_delay = std::chrono::milliseconds(100);

Instant clock_now() { return std::chrono::steady_clock::now(); }

tcp::endpoint endpoint_of(const net::Multiaddr& address) {
  SystemError already_validated;
  return {asio::ip::make_address(address.host, already_validated), address.port};
}

net::Multiaddr address_of(const tcp::endpoint& endpoint) {
  return {endpoint.address().is_v4() ? net::Multiaddr::Kind::ip4 : net::Multiaddr::Kind::ip6,
          endpoint.address().to_string(), endpoint.port()};
}

Error connection_lost(const SystemError& error) {
  return {ErrorCode::disconnected,
          error == asio::error::eof ? "the peer closed the connection" : error.message()};
}

struct Socket {
  explicit Socket(tcp::socket opened) : tcp_socket(std::move(opened)) {}

  tcp::socket tcp_socket;
  net::ConnectionId connection = 0;
  // What the kernel has not taken yet.
  SharedBytes unsent;
  std::uint64_t written_bytes = 0;
  // What has arrived can still be read, so the reading side reports the end.
  bool write_failed = false;
  Loop::AttemptId attempt = 0;
};
using SocketPtr = std::shared_ptr<Socket>;

}  // namespace

class Loop::Impl {
 public:
  Impl(net::Host& host, Machine& machine) : host_(&host), machine_(&machine) {}

  void post(Task task) {
    asio::post(context_, [this, task = std::move(task)]() mutable { run(task); });
  }

  void stop() {
    if (!thread_.joinable()) return;
    post([this](Instant now) {
      for (const auto& [id, socket] : sockets_) {
        host_->disconnect(id, {ErrorCode::interrupted, "the node is closing"});
        flush(socket, now);
      }
      context_.stop();
    });
    thread_.join();
  }

  void after(Duration delay, Task task) {
    const auto timer = std::make_shared<asio::steady_timer>(context_, delay);
    timer->async_wait([this, timer, task = std::move(task)](SystemError) mutable { run(task); });
  }

  Result<net::Multiaddr> listen(const net::Multiaddr& address) {
    const tcp::endpoint endpoint = endpoint_of(address);
    const auto acceptor = std::make_shared<tcp::acceptor>(context_);
    try {
      acceptor->open(endpoint.protocol());
      acceptor->set_option(tcp::acceptor::reuse_address(true));
      if (endpoint.address().is_v6()) acceptor->set_option(asio::ip::v6_only(true));
      acceptor->bind(endpoint);
      acceptor->listen();
      acceptors_.push_back(acceptor);
      accept(acceptor);
      return address_of(acceptor->local_endpoint());
    } catch (const boost::system::system_error& error) {
      return fail_system("cannot listen on " + address.to_string(), error.code().value());
    }
  }

  void stop_listening() {
    for (const auto& acceptor : std::exchange(acceptors_, {})) acceptor->close();
  }

  AttemptId connect(const net::Multiaddr& address, ConnectCallback callback) {
    const auto socket = std::make_shared<Socket>(tcp::socket(context_));
    socket->attempt = ++last_attempt_;
    attempts_[socket->attempt] = {socket, std::move(callback)};
    socket->tcp_socket.async_connect(endpoint_of(address), [=, this](SystemError error) {
      run([&](Instant now) {
        if (!attempts_.contains(socket->attempt)) return;
        if (!error) return adopt(socket, address, now);
        finish_attempt(*socket, std::unexpected(Error{ErrorCode::unreachable, error.message()}),
                       now);
      });
    });
    return socket->attempt;
  }

  void abandon(AttemptId id) {
    const auto attempt = attempts_.extract(id);
    if (attempt.empty()) return;
    Socket& socket = *attempt.mapped().socket;
    host_->disconnect(socket.connection, {ErrorCode::interrupted, "the dial was abandoned"});
    close(socket);
  }

  [[nodiscard]] net::Delivery delivery(net::ConnectionId connection) const {
    const auto found = sockets_.find(connection);
    unsigned queued = 0;
    if (found == sockets_.end() ||
        ::ioctl(found->second->tcp_socket.native_handle(), SIOCOUTQ, &queued) != 0) {
      return {};
    }
    const std::uint64_t written = found->second->written_bytes;
    return {written - std::min<std::uint64_t>(queued, written), queued};
  }

 private:
  struct Attempt {
    SocketPtr socket;
    ConnectCallback callback;
  };

  // Every input goes through here, so that its consequences are always carried out.
  void run(auto&& input) {
    const Instant now = clock_now();
    input(now);
    pump(now);
  }

  void pump(Instant now) {
    handle_host_events(now);
    machine_->settle(now);
    bool sent = false;
    for (const net::ConnectionId id : host_->take_active()) {
      const auto found = sockets_.find(id);
      sent = (found != sockets_.end() && flush(found->second, now)) || sent;
    }
    // The next round waits its turn behind other input.
    if (sent && !std::exchange(pump_posted_, true)) post([this](Instant) { pump_posted_ = false; });
    arm_timer();
  }

  void handle_host_events(Instant now) {
    while (const auto event = host_->poll_event()) {
      const auto found = sockets_.find(event->connection);
      if (found == sockets_.end()) continue;
      const SocketPtr socket = found->second;
      if (!event->closed) {
        finish_attempt(*socket, event->connection, now);
        continue;
      }
      sockets_.erase(found);
      close(*socket);
      finish_attempt(*socket, std::unexpected(*event->closed), now);
    }
  }

  void arm_timer() {
    const Instant due = std::min(host_->poll_timeout(), machine_->poll_timeout());
    if (due >= timer_due_) return;
    timer_due_ = due;
    timer_.expires_at(std::max(due, Instant()));
    timer_.async_wait([this](SystemError cancelled) {
      if (cancelled) return;
      timer_due_ = never;
      run([this](Instant now) {
        host_->handle_timeout(now);
        machine_->handle_timeout(now);
      });
    });
  }

  void accept(const std::shared_ptr<tcp::acceptor>& acceptor) {
    if (!acceptor->is_open()) return;
    acceptor->async_accept([=, this](SystemError error, tcp::socket accepted) {
      if (error) return after(accept_retry_delay, [=, this](Instant) { accept(acceptor); });
      const tcp::endpoint remote = accepted.remote_endpoint(error);
      accept(acceptor);
      if (error) return;
      run([&](Instant now) {
        adopt(std::make_shared<Socket>(std::move(accepted)), address_of(remote), now);
      });
    });
  }

  void adopt(const SocketPtr& socket, const net::Multiaddr& remote, Instant now) {
    const int descriptor = socket->tcp_socket.native_handle();
    const int on = 1;
    ::setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    ::setsockopt(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent_bytes_max, sizeof(int));
    socket->connection = host_->add_connection(remote, std::time(nullptr), now);
    sockets_[socket->connection] = socket;
    await_readable(socket);
  }

  void finish_attempt(const Socket& socket, Result<net::ConnectionId> result, Instant now) {
    auto attempt = attempts_.extract(socket.attempt);
    if (!attempt.empty()) attempt.mapped().callback(std::move(result), now);
  }

  static void close(Socket& socket) {
    SystemError ignored;
    std::ignore = socket.tcp_socket.close(ignored);
  }

  // One buffer serves every socket, because the host consumes all that it is given.
  void await_readable(const SocketPtr& socket) {
    socket->tcp_socket.async_wait(tcp::socket::wait_read, [=, this](SystemError) { read(socket); });
  }

  void read(const SocketPtr& socket) {
    if (!socket->tcp_socket.is_open()) return;
    const MutableBytes room = input_.span();
    const ssize_t size =
        ::recv(socket->tcp_socket.native_handle(), room.data(), room.size(), MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return await_readable(socket);
    if (size <= 0) {
      const Error lost = connection_lost(
          size == 0 ? asio::error::eof : SystemError(errno, boost::system::system_category()));
      return run([&](Instant now) { host_->handle_closed(socket->connection, lost, now); });
    }
    const ByteView input = room.first(static_cast<std::size_t>(size));
    run([&](Instant now) { host_->handle_bytes(socket->connection, input, now); });
    if (input.size() < room.size()) return await_readable(socket);
    asio::post(context_, [=, this] { read(socket); });
  }

  // True if the host may have more to do.
  bool flush(const SocketPtr& socket, Instant now) {
    if (socket->unsent.size() > 0 || socket->write_failed) return false;
    output_.clear();
    host_->poll_transmit(socket->connection, output_, now);
    if (output_.empty()) return false;
    const ByteView rest = write(*socket, output_);
    if (rest.empty()) {
      host_->handle_transmitted(socket->connection, now);
      return true;
    }
    socket->unsent = Buffer::copy_of(rest);
    await_writable(socket);
    return false;
  }

  // Returns what the kernel did not take.
  static ByteView write(Socket& socket, ByteView bytes) {
    const ssize_t size = ::send(socket.tcp_socket.native_handle(), bytes.data(), bytes.size(),
                                MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size >= 0) {
      socket.written_bytes += static_cast<std::size_t>(size);
      return bytes.subspan(static_cast<std::size_t>(size));
    }
    socket.write_failed = errno != EAGAIN && errno != EINTR;
    return bytes;
  }

  void await_writable(const SocketPtr& socket) {
    if (socket->write_failed) return;
    socket->tcp_socket.async_wait(tcp::socket::wait_write, [=, this](SystemError) {
      if (!socket->tcp_socket.is_open()) return;
      socket->unsent = socket->unsent.share(write(*socket, socket->unsent.view()));
      if (socket->unsent.size() > 0) return await_writable(socket);
      socket->unsent = {};
      run([&](Instant now) { host_->handle_transmitted(socket->connection, now); });
    });
  }

  net::Host* host_;
  Machine* machine_;
  asio::io_context context_{1};
  asio::executor_work_guard<asio::io_context::executor_type> keep_running_{context_.get_executor()};
  asio::steady_timer timer_{context_};
  Instant timer_due_ = never;
  bool pump_posted_ = false;
  std::vector<std::shared_ptr<tcp::acceptor>> acceptors_;
  std::map<net::ConnectionId, SocketPtr> sockets_;
  std::map<AttemptId, Attempt> attempts_;
  AttemptId last_attempt_ = 0;
  Buffer input_{read_bytes};
  Bytes output_;
  std::thread thread_{[this] { context_.run(); }};
};

Loop::Loop(net::Host& host, Machine& machine) : impl_(std::make_unique<Impl>(host, machine)) {}
// NOLINTNEXTLINE(bugprone-exception-escape): if the thread cannot be stopped, we must not go on.
Loop::~Loop() { stop(); }

void Loop::post(Task task) { impl_->post(std::move(task)); }
void Loop::stop() { impl_->stop(); }
void Loop::after(Duration delay, Task task) { impl_->after(delay, std::move(task)); }
Result<net::Multiaddr> Loop::listen(const net::Multiaddr& address) {
  return impl_->listen(address);
}
void Loop::stop_listening() { impl_->stop_listening(); }
void Loop::abandon(AttemptId attempt) { impl_->abandon(attempt); }

net::Delivery Loop::delivery(net::ConnectionId connection) const {
  return impl_->delivery(connection);
}

Loop::AttemptId Loop::connect(const net::Multiaddr& address, ConnectCallback callback) {
  return impl_->connect(address, std::move(callback));
}

}  // namespace dagferry::runtime
