#include "daemon/command_server.hpp"

#include <sys/socket.h>

#include "daemon/client_session.hpp"

namespace dagferry::app {
namespace {

constexpr std::size_t control_connections_max = 256;
constexpr std::chrono::milliseconds accept_retry_interval{20};

void send_failure(ControlSocket& socket, const std::exception& exception) {
  std::ignore = socket.send({{"error", error_of(exception).message}});
}

}  // namespace

// Without a socket, as on a file system that has none, other commands wait for us to end.
CommandServer::CommandServer(Service& service, bool is_daemon)
    : service_(&service),
      is_daemon_(is_daemon),
      listener_(ControlSocket::listen(service.repo()).value_or(Descriptor())) {
  if (listener_)
    acceptor_ = std::jthread([this](const std::stop_token& stop) { accept_until(stop); });
}

CommandServer::~CommandServer() {
  ControlSocket::unlink(service_->repo());
  acceptor_ = {};
  for (Connection& connection : connections_) connection.thread.request_stop();
}

void CommandServer::accept_until(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { ::shutdown(listener_.get(), SHUT_RDWR); });
  while (!stop.stop_requested()) {
    Descriptor accepted(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (stop.stop_requested()) return;
    connections_.remove_if([](const Connection& connection) { return connection.ended.load(); });
    // A client that is turned away tries again.
    if (!accepted || connections_.size() >= control_connections_max) {
      std::this_thread::sleep_for(accept_retry_interval);
      continue;
    }
    Connection& connection = connections_.emplace_back();
    connection.socket.emplace(std::move(accepted), false);
    start_thread(connection);
  }
}

void CommandServer::start_thread(Connection& connection) {
  const auto end = [&connection] {
    connection.socket.reset();
    connection.ended = true;
  };
  try {
    connection.thread =
        std::jthread([this, &socket = *connection.socket, end](const std::stop_token& leaving) {
          try {
            attend(socket, leaving);
          } catch (const std::exception& exception) {
            send_failure(socket, exception);
          }
          end();
        });
  } catch (const std::exception& exception) {
    if (connection.socket->accept_command_client(ControlSocket::request_timeout))
      send_failure(*connection.socket, exception);
    end();
  }
}

void CommandServer::attend(ControlSocket& socket, const std::stop_token& leaving) {
  const auto process = socket.peer_process();
  if (!process) return;
  if (socket.accept_command_client(ControlSocket::request_timeout))
    return ClientSession(*service_, socket, leaving).run(*process, is_daemon_);
  // If no thread can be started, the client finds its connection closed.
  std::ignore = service_->api().adopt(socket.descriptor());
}

}  // namespace dagferry::app
