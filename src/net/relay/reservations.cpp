#include "net/relay/reservations.hpp"

#include "net/relay/messages.hpp"

namespace dagferry::net {
namespace {

// The expiry is by the relay's clock, which may be far from ours.
constexpr std::chrono::seconds reservation_lifetime_min{30};
constexpr std::chrono::seconds reservation_lifetime_max{3600};

Duration lifetime_until(std::uint64_t expiry, std::time_t now) {
  const std::uint64_t left = expiry - std::min(expiry, static_cast<std::uint64_t>(now));
  return std::chrono::seconds(std::clamp<std::uint64_t>(left, reservation_lifetime_min.count(),
                                                        reservation_lifetime_max.count()));
}

}  // namespace

Reservations::Reservation::Reservation(Reservations& owner, Multiaddr relay, bool public_only,
                                       std::function<void()> wake)
    : owner_(&owner), relay_(std::move(relay)), public_only_(public_only), wake_(std::move(wake)) {}

Reservations::Reservation::~Reservation() {
  set_connection(std::nullopt);
  owner_->alarm_.ring();
}

void Reservations::Reservation::set_connection(std::optional<ConnectionId> connection) {
  if (connection) owner_->host_->pin(*connection);
  if (const auto old = std::exchange(connection_, connection)) owner_->host_->unpin(*old);
}

Reservations::Reservations(Host& host, std::function<std::time_t()> calendar_time,
                           std::function<void(std::vector<Multiaddr>)> on_circuits)
    : host_(&host),
      calendar_time_(std::move(calendar_time)),
      on_circuits_(std::move(on_circuits)),
      hop_(host, hop_protocol) {}

std::shared_ptr<const Reservation> Reservations::reserve(Multiaddr relay, bool public_only,
                                                         std::function<void()> wake) {
  auto made = std::make_shared<Reservation>(*this, std::move(relay), public_only, std::move(wake));
  all_.push_back(made);
  alarm_.ring();
  return made;
}

bool Reservations::has(const PeerId& relay) const {
  return std::ranges::any_of(all_, [&relay](const Weak& weak) {
    const auto one = weak.lock();
    return one && one->relay_.peer == relay && one->connection_;
  });
}

void Reservations::advance(Instant now) {
  std::erase_if(all_, std::mem_fn(&Weak::expired));
  for (const Weak& weak : all_) {
    Reservation& one = *weak.lock();
    if (one.is_asking_) continue;
    if (now < one.due_) {
      alarm_.set(one.due_);
      continue;
    }
    one.is_asking_ = true;
    host_->dial({one.relay_}, {.public_only = one.public_only_, .background = true},
                [this, weak](const Result<ConnectionId>& connection, Instant at) {
                  if (!connection) return finish(weak, std::unexpected(connection.error()), at);
                  ask(weak, *connection, at);
                });
  }
  publish();
}

void Reservations::publish() {
  std::vector<Multiaddr> circuits;
  for (const Weak& weak : all_) {
    const auto one = weak.lock();
    if (one && one->is_held() && std::ranges::count(circuits, circuit_through(one->relay_)) == 0)
      circuits.push_back(circuit_through(one->relay_));
  }
  on_circuits_(std::move(circuits));
}

void Reservations::ask(const Weak& weak, ConnectionId connection, Instant now) {
  constexpr auto hop = RelayMessage::Kind::hop;
  const auto one = weak.lock();
  if (!one) return;
  const auto stream = hop_.open(connection, RelayMessage{RelayMessage::Type::reserve}.encode(hop));
  if (!stream) return finish(weak, fail(ErrorCode::disconnected, "the connection is gone"), now);
  one->set_connection(connection);
  hop_.read(*stream, now,
            [this, weak, stream = *stream](const Result<ByteView>& bytes, Instant at) {
              hop_.close(stream);
              const auto answer = RelayMessage::read_answer(RelayMessage::Kind::hop, bytes);
              if (!answer) return finish(weak, std::unexpected(answer.error()), at);
              finish(weak, lifetime_until(answer->expiry.value_or(0), calendar_time_()), at);
            });
}

void Reservations::finish(const Weak& weak, const Result<Duration>& lifetime, Instant now) {
  const auto one = weak.lock();
  if (!one) return;
  one->is_asking_ = false;
  one->state_ = lifetime ? Result<void>() : std::unexpected(lifetime.error());
  one->backoff_ = lifetime ? Duration() : std::clamp(2 * one->backoff_, backoff_min, backoff_max);
  one->due_ = now + (lifetime ? *lifetime / 2 : one->backoff_);
  if (!lifetime) one->set_connection(std::nullopt);
  publish();
  one->wake_();
  alarm_.ring();
}

void Reservations::handle_disconnected(ConnectionId connection, const Error& error, Instant now) {
  for (const Weak& weak : all_) {
    const auto one = weak.lock();
    if (one && one->connection_ == connection && !one->is_asking_)
      finish(weak, std::unexpected(error), now);
  }
}

}  // namespace dagferry::net
