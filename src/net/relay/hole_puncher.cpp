#include "net/relay/hole_puncher.hpp"

#include "net/public_address.hpp"
#include "net/relay/messages.hpp"

namespace dagferry::net {
namespace {

// After an exchange that failed. Go speaks the protocol only once it knows a public address.
constexpr Duration exchange_retry_delay = std::chrono::seconds(2);

Result<PunchMessage> read_punch(PunchMessage::Type type, const Result<ByteView>& bytes) {
  return PunchMessage::decode(type, TRY(bytes));
}

}  // namespace

HolePuncher::HolePuncher(Host& host, Identify& identify, const ObservedAddresses& observed)
    : host_(&host),
      identify_(&identify),
      observed_(&observed),
      protocol_(host, punch_protocol,
                {[](bool) { return true; }, std::bind_front(&HolePuncher::follow, this)}) {}

void HolePuncher::handle_connected(ConnectionId connection, Instant now) {
  const Connection& open = *host_->connection(connection);
  if (!open.is_relayed()) {
    for (const Connection* other : host_->connections_of(open.peer()))
      handle_disconnected(other->id());
    return;
  }
  if (open.remote().peer || punches_.size() >= punches_max) return;
  // An older direct connection does not count: the peer would have used it if it worked.
  punches_[connection] = {};
  identify_->ask(connection, [this, connection, now](const Result<PeerInfo>& info) {
    if (punches_.contains(connection)) reverse(connection, info, now);
  });
}

void HolePuncher::handle_disconnected(ConnectionId connection) {
  punches_.erase(connection);
  timers_.set(connection, never);
}

void HolePuncher::reverse(ConnectionId circuit, const Result<PeerInfo>& info, Instant now) {
  std::vector<Multiaddr> listed = usable(circuit, info.value_or(PeerInfo()).addresses);
  if (listed.empty()) return wake_at(circuit, now);
  host_->dial(std::move(listed), {.punch_for = reversal_time},
              [this, circuit](const Result<ConnectionId>& direct, Instant at) {
                if (!direct) wake_at(circuit, at);
              });
}

void HolePuncher::lead(ConnectionId circuit, Instant now) {
  using enum PunchMessage::Type;
  const std::vector<Multiaddr> own = own_addresses(circuit);
  if (own.empty()) return wake_at(circuit, now + exchange_retry_delay);
  const auto stream = protocol_.open(circuit, PunchMessage{connect, own}.encode());
  if (!stream) return;
  protocol_.read(*stream, now, [=, this](const Result<ByteView>& bytes, Instant at) {
    const Result<PunchMessage> answer = read_punch(connect, bytes);
    const auto punch = punches_.find(circuit);
    if (!answer || punch == punches_.end()) {
      protocol_.reset(*stream);
      return wake_at(circuit, at + exchange_retry_delay);
    }
    protocol_.send(*stream, PunchMessage{sync}.encode());
    protocol_.close(*stream);
    punch->second.targets = usable(circuit, answer->addresses);
    // The peer dials when our message arrives.
    wake_at(circuit, at + (punch->second.targets.empty() ? exchange_retry_delay : (at - now) / 2));
  });
}

void HolePuncher::follow(StreamRef stream, Instant now) {
  using enum PunchMessage::Type;
  const Connection& circuit = *host_->connection(stream.connection);
  if (!circuit.is_relayed() || !circuit.remote().peer ||
      ++punches_[stream.connection].attempts > attempts_max)
    return protocol_.reset(stream);
  protocol_.read(stream, now, [this, stream](const Result<ByteView>& bytes, Instant at) {
    const Result<PunchMessage> offer = read_punch(connect, bytes);
    if (!offer) return protocol_.reset(stream);
    protocol_.send(stream, PunchMessage{connect, own_addresses(stream.connection)}.encode());
    protocol_.read(stream, at,
                   [this, stream, targets = usable(stream.connection, offer->addresses)](
                       const Result<ByteView>& last, Instant) {
                     protocol_.close(stream);
                     if (read_punch(sync, last))
                       host_->dial(targets, {.punch_for = punch_time}, [](const auto&, Instant) {});
                   });
  });
}

void HolePuncher::wake_at(ConnectionId circuit, Instant time) {
  if (!punches_.contains(circuit)) return;
  timers_.set(circuit, time);
  alarm_.set(time);
}

void HolePuncher::advance(Instant now) {
  while (const std::optional<ConnectionId> circuit = timers_.pop_due(now)) {
    Punch& punch = punches_.at(*circuit);
    if (!punch.targets.empty()) {
      for (const Multiaddr& target : std::exchange(punch.targets, {})) host_->punch(target, now);
      timers_.set(*circuit, now + punch_time);
    } else if (++punch.attempts <= attempts_max) {
      lead(*circuit, now);
    } else {
      punches_.erase(*circuit);
    }
  }
  alarm_.set(timers_.next());
}

std::vector<Multiaddr> HolePuncher::own_addresses(ConnectionId circuit) const {
  const Connection* open = host_->connection(circuit);
  if (open == nullptr) return {};
  std::vector<Multiaddr> all = observed_->seen_by(relay_of(open->remote()).peer.value_or(PeerId()));
  std::ranges::copy(identify_->listen_addresses(), std::back_inserter(all));
  all = usable(circuit, all);
  for (Multiaddr& address : all) address.peer.reset();
  return all;
}

// A peer that comes through a public relay may not send us into our own network.
std::vector<Multiaddr> HolePuncher::usable(ConnectionId circuit,
                                           const std::vector<Multiaddr>& addresses) const {
  const Connection* open = host_->connection(circuit);
  std::vector<Multiaddr> kept;
  if (open == nullptr || is_loopback(open->remote())) return kept;
  for (Multiaddr address : addresses) {
    address.peer = open->peer();
    if (address.is_ip() && (is_tcp_address(address) || is_quic_address(address)) &&
        (may_be_public(open->remote()) ? may_be_public(address) : !is_loopback(address)) &&
        kept.size() < addresses_max && std::ranges::count(kept, address) == 0)
      kept.push_back(std::move(address));
  }
  return kept;
}

}  // namespace dagferry::net
