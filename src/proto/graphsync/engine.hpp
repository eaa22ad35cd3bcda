#pragma once

#include "proto/graphsync/attribute_server.hpp"
#include "proto/graphsync/client.hpp"
#include "proto/graphsync/responder.hpp"

namespace dagferry::graphsync {

// GraphSync in both roles, on one host. It owns no socket, thread, file or clock. After any input
// to it or to the host, and after any job's `done`, call settle().
class Engine final : private Wire::Listener {
 public:
  Engine(net::Host& host, Config config);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Outgoing requests get odd IDs, and incoming ones even IDs.
  static bool is_outgoing(RequestId id) { return id % 2 == 1; }

  [[nodiscard]] const Config& config() const { return config_; }
  Client& client() { return client_; }
  Responder& responder() { return responder_; }
  AttributeServer& attribute_server() { return attribute_server_; }
  Wire& wire() { return wire_; }
  [[nodiscard]] const Wire& wire() const { return wire_; }
  net::RateLimiter& send_limiter() { return send_limiter_; }
  net::RateLimiter& receive_limiter() { return receive_limiter_; }
  void set_limits(const Limits& limits, Instant now);
  std::optional<Notice> poll_notice() { return notices_.poll(); }

  void settle(Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;

  // Only the incoming requests, their budget and how long they have been blocked.
  [[nodiscard]] PeerStats peer_stats(const net::PeerId& peer, Instant now) const;
  [[nodiscard]] NodeStats totals() const;
  // Whether totals() counts the peer.
  [[nodiscard]] bool knows(const net::PeerId& peer) const { return wire_.knows(peer); }
  [[nodiscard]] std::vector<std::string> check() const;

 private:
  void on_request(net::ConnectionId connection, const net::PeerId& peer, Request request,
                  Instant now) override;
  void on_response(const net::PeerId& peer, Response response, Reservation held,
                   Instant now) override;
  void on_sent(OutgoingMessage message) override;
  void on_send_failed(net::ConnectionId connection, const net::PeerId& peer,
                      std::vector<OutgoingMessage> unsent, const Error& error,
                      Instant now) override;
  void on_receive_failed(const net::PeerId& peer, const Error& error, Instant now) override;
  void on_disconnected(net::ConnectionId connection, const Error& error, Instant now) override;
  [[nodiscard]] bool expects_responses(const net::PeerId& peer) const override;

  Config config_;
  Notices notices_;
  net::RateLimiter send_limiter_;
  net::RateLimiter receive_limiter_;
  Wire wire_;
  Responder responder_;
  Client client_;
  AttributeServer attribute_server_;
  RequestId last_incoming_id_ = 0;
};

}  // namespace dagferry::graphsync
