#include "net/relay/relay_server.hpp"

#include "net/public_address.hpp"

namespace dagferry::net {
namespace {

// Keeps the answer within the size that peers read.
constexpr std::size_t relay_addresses_max = 16;

}  // namespace

RelayServer::RelayServer(Host& host, const Identify& identify,
                         std::function<std::time_t()> calendar_time)
    : host_(&host),
      identify_(&identify),
      calendar_time_(std::move(calendar_time)),
      hop_(host, hop_protocol,
           {[this](bool is_limited) { return is_running() && !is_limited; },
            [this](StreamRef stream, Instant now) {
              hop_.read(stream, now, [this, stream](const Result<ByteView>& request, Instant at) {
                if (request) handle_request(stream, *request, at);
              });
            }}),
      stop_(host, stop_protocol),
      splicer_(host) {
  host.add_observer(*this);
}

void RelayServer::start(Config config, Instant now) {
  splicer_.set_rates(config.rate, config.rate_per_peer, now);
  config_ = std::move(config);
}

void RelayServer::stop() {
  config_.reset();
  splicer_.end_all();
  // Nothing but the connection's end tells a peer that its reservation is gone.
  while (!reservations_.empty()) {
    const auto [peer, reservation] = *reservations_.begin();
    drop(peer);
    host_->disconnect(reservation.connection, {ErrorCode::disconnected, "the relay has stopped"});
  }
}

RelayStats RelayServer::stats() const {
  return {reservations_.size(), splicer_.circuit_count(), splicer_.carried_bytes(),
          refused_requests_};
}

void RelayServer::handle_request(StreamRef stream, ByteView request, Instant now) {
  const Result<RelayMessage> message = RelayMessage::decode(RelayMessage::Kind::hop, request);
  Status status = Status::malformed;
  if (!config_ || host_->connection(stream.connection)->is_relayed()) {
    status = Status::denied;
  } else if (message && message->type == RelayMessage::Type::reserve) {
    status = reserve(stream, *config_, now);
  } else if (message && message->type == RelayMessage::Type::connect && message->peer) {
    status = connect(stream, *message->peer, *config_, now);
  }
  if (status != Status::ok) refuse(stream, status);
}

void RelayServer::refuse(StreamRef stream, Status status) {
  ++refused_requests_;
  hop_.send(stream, RelayMessage{.status = status}.encode(RelayMessage::Kind::hop));
  hop_.close(stream);
}

RelayServer::Status RelayServer::reserve(StreamRef stream, const Config& config, Instant now) {
  const Connection& connection = *host_->connection(stream.connection);
  const PeerId& peer = connection.peer();
  if (config.allowed && !config.allowed->contains(peer)) return Status::denied;
  drop(peer);
  const std::string address(connection.remote().host());
  const auto neighbours = std::ranges::count_if(
      reservations_, [&address](const auto& one) { return one.second.address == address; });
  if (reservations_.size() >= reservations_max ||
      std::cmp_greater_equal(neighbours, reservations_per_address_max))
    return Status::reservation_refused;
  reservations_[peer] = {stream.connection, address};
  host_->pin(stream.connection);
  expiries_.set(peer, now + reservation_lifetime);
  alarm_.set(expiries_.next());

  RelayMessage answer{.status = Status::ok,
                      .expiry = calendar_time_() + reservation_lifetime.count(),
                      .limit = config.limit};
  for (const Multiaddr& own : identify_->listen_addresses()) {
    if (may_be_public(own) && answer.addresses.size() < relay_addresses_max)
      answer.addresses.push_back({own.components, host_->key().public_key().peer_id()});
  }
  hop_.send(stream, answer.encode(RelayMessage::Kind::hop));
  hop_.close(stream);
  return Status::ok;
}

RelayServer::Status RelayServer::connect(StreamRef stream, const PeerId& target,
                                         const Config& config, Instant now) {
  const PeerId dialer = host_->connection(stream.connection)->peer();
  const auto reservation = reservations_.find(target);
  if (reservation == reservations_.end()) return Status::no_reservation;
  if (targets_.size() >= circuits_max || targets_.count(target) >= circuits_per_target_max ||
      dialers_.count(dialer) >= circuits_per_dialer_max)
    return Status::resource_limit;
  const CircuitLimit limit = config.limit;
  const RelayMessage request{.type = RelayMessage::Type::connect, .peer = dialer, .limit = limit};
  const std::optional<StreamRef> onward =
      stop_.open(reservation->second.connection, request.encode(RelayMessage::Kind::stop));
  if (!onward) return Status::connection_failed;
  const auto release = [this, from = dialers_.insert(dialer), to = targets_.insert(target)] {
    dialers_.erase(from);
    targets_.erase(to);
  };
  // The dialer says nothing until we answer, so this reader hears only of its going.
  const auto is_waiting = std::make_shared<bool>(true);
  hop_.read(stream, now, [this, stream, is_waiting](const Result<ByteView>&, Instant) {
    *is_waiting = false;
    hop_.reset(stream);
  });
  stop_.read(*onward, now, [=, this](const Result<ByteView>& bytes, Instant at) {
    const bool has_agreed = RelayMessage::read_answer(RelayMessage::Kind::stop, bytes).has_value();
    if (!has_agreed || !*is_waiting || !is_running()) {
      release();
      stop_.reset(*onward);
      return refuse(stream, Status::connection_failed);
    }
    hop_.send(stream,
              RelayMessage{.status = Status::ok, .limit = limit}.encode(RelayMessage::Kind::hop));
    splicer_.join({{{stream, &hop_}, {*onward, &stop_}}}, target.to_string(), limit, release, at);
  });
  return Status::ok;
}

void RelayServer::drop(const PeerId& peer) {
  expiries_.set(peer, never);
  if (const auto dropped = reservations_.extract(peer)) host_->unpin(dropped.mapped().connection);
}

// Go takes its reservation to hold for as long as it has any connection to us.
void RelayServer::on_disconnected(ConnectionId connection, const Error& /*error*/,
                                  Instant /*now*/) {
  const auto held = std::ranges::find(reservations_, connection,
                                      [](const auto& one) { return one.second.connection; });
  if (held == reservations_.end()) return;
  const std::optional<ConnectionId> other = host_->find_connection(held->first);
  if (!other || host_->connection(*other)->is_relayed()) return drop(PeerId(held->first));
  host_->unpin(std::exchange(held->second.connection, *other));
  host_->pin(*other);
}

void RelayServer::expire(Instant now) {
  while (const std::optional<PeerId> peer = expiries_.pop_due(now)) drop(*peer);
  alarm_.set(expiries_.next());
}

}  // namespace dagferry::net
