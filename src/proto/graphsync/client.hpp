#pragma once

#include "net/link_stats.hpp"
#include "proto/graphsync/attribute_client.hpp"
#include "proto/graphsync/wire.hpp"

namespace dagferry::graphsync {

class Requester;

// The requesting half of a host: it routes what comes from the wire to each fetch's Requester, and
// knows which of them share a connection.
class Client {
 public:
  Client(net::Host& host, Wire& wire, const Config& config)
      : host_(&host), wire_(&wire), config_(&config), attributes_(host) {}

  // For requesters. Each gets an odd number, which marks its messages as a response's ID does.
  RequestId add(Requester& requester, net::ConnectionId connection, const net::PeerId& peer);
  void remove(RequestId requester, Instant now);
  void add_request(const WireId& id, RequestId requester, RequestId request) {
    requests_[id] = {requester, request};
  }
  void remove_request(const WireId& id) { requests_.erase(id); }
  // `rate` is unset while the requester has no request open, and zero if it has no limit. The
  // connection is held to the sum of the rates if all have one.
  void set_rate(RequestId requester, std::optional<std::uint64_t> rate, Instant now);
  // Another requester has requests open on this one's connection.
  [[nodiscard]] bool is_sharing(RequestId requester) const;

  // Has the peer walk to the end without sending a block, and ignores its responses. Go's sender
  // counts a transfer as finished only after such a walk.
  void send_completion_request(net::ConnectionId connection, Request request, Instant now);
  [[nodiscard]] net::LinkStats link_stats(net::ConnectionId connection) const;

  // From the wire.
  void handle_response(const net::PeerId& peer, Response response, Reservation held, Instant now);
  void handle_sent(const OutgoingMessage& message);
  void handle_send_failed(net::ConnectionId connection, const Error& error, Instant now);
  void handle_receive_failed(const net::PeerId& peer, const Error& error, Instant now);
  void handle_disconnected(net::ConnectionId connection, const Error& error, Instant now);
  [[nodiscard]] bool expects_responses(const net::PeerId& peer) const;

  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;

  Wire& wire() { return *wire_; }
  AttributeClient& attributes() { return attributes_; }
  [[nodiscard]] const Config& config() const { return *config_; }

 private:
  struct Member {
    Requester* requester;
    net::ConnectionId connection;
    net::PeerId peer;
    std::optional<std::uint64_t> rate;
  };

  struct Connection {
    std::set<RequestId> members;
    // Of the members that have requests open.
    std::size_t active = 0;
    std::size_t unlimited = 0;
    std::uint64_t rate_sum = 0;
  };

  struct CompletionRequest {
    Instant cancel_at;
    net::ConnectionId connection;
    WireId id;
  };

  // A copy, since a requester that fails leaves.
  [[nodiscard]] std::vector<Requester*> requesters_on(net::ConnectionId connection) const;

  net::Host* host_;
  Wire* wire_;
  const Config* config_;
  AttributeClient attributes_;
  RequestId next_member_ = 1;
  std::map<RequestId, Member> members_;
  std::map<net::ConnectionId, Connection> connections_;
  std::set<std::pair<net::PeerId, RequestId>> by_peer_;
  // Each with its requester, and its ID there.
  std::map<WireId, std::pair<RequestId, RequestId>> requests_;
  std::deque<CompletionRequest> completion_requests_;
};

}  // namespace dagferry::graphsync
