#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "api/message.hpp"
#include "base/os/file.hpp"

namespace dagferry::api {

struct Endpoint {
  // A name or an IP address, without brackets.
  std::string host;
  std::uint16_t port = 0;

  // "127.0.0.1:5001", "[::1]:5001", "localhost:0"
  static Result<Endpoint> parse(std::string_view text);
  [[nodiscard]] std::string to_string() const;
  // For a client on this machine.
  [[nodiscard]] std::string url() const;

  bool operator==(const Endpoint&) const = default;
};

// HTTP on a TCP port, with a thread for each connection, so that handlers may block.
class Server {
 public:
  // Past this, the connection that has waited longest for a request makes room.
  static constexpr std::size_t connections_max = 128;

  static Result<std::unique_ptr<Server>> listen(const Endpoint& endpoint, Handler handler);
  Server(Descriptor listener, Endpoint bound, Handler handler);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Ends every connection, and waits for its handler.
  ~Server();

  // With the real port.
  [[nodiscard]] const Endpoint& endpoint() const { return bound_; }

 private:
  struct Client {
    std::atomic<bool> is_answering = false;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void accept_until(const std::stop_token& stop);
  bool make_room();
  void attend(Client& client, int socket, const std::stop_token& stop) const;

  Descriptor listener_;
  Endpoint bound_;
  Handler handler_;
  std::list<Client> clients_;
  std::jthread acceptor_;
};

}  // namespace dagferry::api
