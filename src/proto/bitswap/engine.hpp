#pragma once

#include "proto/bitswap/client.hpp"
#include "proto/bitswap/server.hpp"
#include "proto/graphsync/engine.hpp"

namespace dagferry::bitswap {

// Bitswap in both roles, on one host. It serves by the rules, budgets and rates of `graphsync`,
// which must outlive it. Call dispatch() after any input, and after any job's `done`.
class Engine {
 public:
  Engine(net::Host& host, graphsync::Engine& graphsync)
      : wire_(host, graphsync.config(), graphsync.send_limiter()),
        client_(host, wire_, graphsync.receive_limiter()),
        server_(wire_, graphsync.config(), graphsync.responder().scheduler()) {}

  Client& client() { return client_; }
  Server& server() { return server_; }
  [[nodiscard]] const Client& client() const { return client_; }
  [[nodiscard]] const Server& server() const { return server_; }
  [[nodiscard]] const Wire& wire() const { return wire_; }

  void dispatch(Instant now) {
    wire_.dispatch();
    client_.dispatch(now);
  }
  void handle_timeout(Instant now) {
    wire_.handle_timeout(now);
    client_.handle_timeout(now);
  }
  [[nodiscard]] Instant poll_timeout() const {
    return std::min(wire_.poll_timeout(), client_.poll_timeout());
  }

 private:
  Wire wire_;
  Client client_;
  Server server_;
};

}  // namespace dagferry::bitswap
