#pragma once

#include "daemon/command_request.hpp"
#include "daemon/control_socket.hpp"

namespace dagferry::app {

// The server's side of one CommandClient: runs its command on another thread, with its streams,
// working folder and umask, and relays its signals.
class ClientSession {
 public:
  // After `leaving`, an unfinished command is handed back to the client.
  ClientSession(Service& service, ControlSocket& socket, std::stop_token leaving)
      : service_(&service), socket_(&socket), leaving_(std::move(leaving)) {}

  // Only a daemon takes a command whose input cannot be read again.
  void run(int process, bool is_daemon);

 private:
  int run_request(const CommandRequest& request, Caller& caller);
  int supervise(const Arguments& arguments, Caller& caller, mode_t umask);
  void send(const Json& message);

  Service* service_;
  ControlSocket* socket_;
  std::stop_token leaving_;
  std::mutex sending_;
  std::atomic<bool> is_stopped_by_client_ = false;
};

}  // namespace dagferry::app
