#include "proto/graphsync/engine.hpp"

namespace dagferry::graphsync {

Engine::Engine(net::Host& host, Config config)
    : config_(std::move(config)),
      wire_(host, config_, send_limiter_, receive_limiter_, *this),
      responder_(wire_, config_, notices_),
      client_(host, wire_, config_),
      attribute_server_(host, config_, send_limiter_,
                        std::bind_front(&Responder::was_admitted, &responder_)) {
  set_limits(config_.limits, {});
  host.add_protocol(wire_);
  host.add_protocol(attribute_server_);
}

void Engine::set_limits(const Limits& limits, Instant now) {
  config_.limits = limits;
  send_limiter_.set_rates(limits.send_rate, limits.send_rate_per_peer, now);
  receive_limiter_.set_rates(limits.receive_rate, limits.receive_rate_per_peer, now);
}

void Engine::settle(Instant now) {
  wire_.dispatch(now);
  responder_.dispatch(now);
}

void Engine::handle_timeout(Instant now) {
  wire_.handle_timeout(now);
  responder_.handle_timeout(now);
  client_.handle_timeout(now);
  attribute_server_.handle_timeout(now);
}

Instant Engine::poll_timeout() const {
  return std::min({wire_.poll_timeout(), responder_.poll_timeout(), client_.poll_timeout(),
                   attribute_server_.poll_timeout()});
}

PeerStats Engine::peer_stats(const net::PeerId& peer, Instant now) const {
  return {responder_.stats(peer, now),
          {},
          {},
          responder_.scheduler().reserved_bytes(peer),
          std::chrono::floor<std::chrono::milliseconds>(wire_.blocked_for(peer, now))};
}

NodeStats Engine::totals() const {
  return {wire_.peer_count(), responder_.size(), 0, wire_.total_traffic(),
          responder_.scheduler().reserved_bytes()};
}

std::vector<std::string> Engine::check() const {
  std::vector<std::string> faults;
  responder_.check(faults);
  return faults;
}

void Engine::on_request(net::ConnectionId connection, const net::PeerId& peer, Request request,
                        Instant now) {
  if (request.type == Request::Type::start) last_incoming_id_ += 2;
  responder_.handle_request(last_incoming_id_, connection, peer, std::move(request), now);
}

void Engine::on_response(const net::PeerId& peer, Response response, Reservation held,
                         Instant now) {
  client_.handle_response(peer, std::move(response), std::move(held), now);
}

void Engine::on_sent(OutgoingMessage message) {
  if (is_outgoing(message.owner)) return client_.handle_sent(message);
  responder_.handle_sent(std::move(message));
}

void Engine::on_send_failed(net::ConnectionId connection, const net::PeerId& peer,
                            std::vector<OutgoingMessage> unsent, const Error& error, Instant now) {
  responder_.handle_send_failed(connection, peer, std::move(unsent), error, now);
  client_.handle_send_failed(connection, error, now);
}

void Engine::on_receive_failed(const net::PeerId& peer, const Error& error, Instant now) {
  config_.events->publish(
      {.kind = Event::Kind::receive_error, .peer = peer.to_string(), .error = error});
  client_.handle_receive_failed(peer, error, now);
}

void Engine::on_disconnected(net::ConnectionId connection, const Error& error, Instant now) {
  client_.handle_disconnected(connection, error, now);
}

bool Engine::expects_responses(const net::PeerId& peer) const {
  return client_.expects_responses(peer);
}

}  // namespace dagferry::graphsync
