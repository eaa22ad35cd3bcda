#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "commands/commands.hpp"
#include "daemon/control_socket.hpp"

namespace dagferry::app {

// Runs the commands of other processes that want the repo that we own, each on its own thread,
// with that process's streams and working folder. Answers the admin API on the same socket.
class CommandServer {
 public:
  // A daemon stays until it is stopped. Any other owner leaves when its own command ends.
  CommandServer(Service& service, bool is_daemon);
  // Hands each unfinished command back to its own process.
  ~CommandServer();

 private:
  struct ClientSession {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void accept_until(const std::stop_token& stop);
  void attend(ControlSocket& socket, const std::stop_token& leaving);
  void attend_guest(ControlSocket& socket, int process, const std::stop_token& leaving);
  int supervise(ControlSocket& socket, const ipld::Value& request, const Arguments& arguments,
                Caller& caller, const std::stop_token& leaving);

  Service* service_;
  bool is_daemon_;
  Descriptor listener_;
  std::list<ClientSession> sessions_;
  std::jthread acceptor_;
};

}  // namespace dagferry::app
