#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "commands/commands.hpp"
#include "daemon/control_socket.hpp"

namespace dagferry::app {

// Only one process can open a repo, its owner. This runs the commands of other processes for
// them, each in a ClientSession. Answers the admin API on the same socket.
class CommandServer {
 public:
  // A daemon stays until it is stopped. Any other owner leaves when its own command ends.
  CommandServer(Service& service, bool is_daemon);
  // Hands each unfinished command back to its own process.
  ~CommandServer();

 private:
  struct Connection {
    std::optional<ControlSocket> socket;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void accept_until(const std::stop_token& stop);
  void start_thread(Connection& connection);
  void attend(ControlSocket& socket, const std::stop_token& leaving);

  Service* service_;
  bool is_daemon_;
  Descriptor listener_;
  std::list<Connection> connections_;
  std::jthread acceptor_;
};

}  // namespace dagferry::app
