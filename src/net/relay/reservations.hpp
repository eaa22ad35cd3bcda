#pragma once

#include "net/relay/message_protocol.hpp"

namespace dagferry::net {

// Keeps us reachable through relays: it stays connected to each, and renews the reservation there.
class Reservations {
 public:
  // After a failure. It doubles with each in a row.
  static constexpr Duration backoff_min = std::chrono::seconds(1);
  static constexpr Duration backoff_max = std::chrono::seconds(30);

  // One relay. Destroying it ends the reservation, and must come before the end of its owner.
  class Reservation {
   public:
    Reservation(Reservations& owner, Multiaddr relay, bool public_only, std::function<void()> wake);
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

    [[nodiscard]] const Multiaddr& relay() const { return relay_; }
    // Nothing until the first try has ended.
    [[nodiscard]] const std::optional<Result<void>>& state() const { return state_; }
    [[nodiscard]] bool is_held() const { return state_ && *state_; }

   private:
    friend class Reservations;

    void set_connection(std::optional<ConnectionId> connection);

    Reservations* owner_;
    Multiaddr relay_;
    bool public_only_;
    std::function<void()> wake_;
    std::optional<Result<void>> state_;
    std::optional<ConnectionId> connection_;
    bool is_asking_ = false;
    Instant due_ = Instant::min();
    Duration backoff_{};
  };

  // `on_circuits` hears the addresses at which we can be reached, whenever they may have changed.
  Reservations(Host& host, std::function<std::time_t()> calendar_time,
               std::function<void(std::vector<Multiaddr>)> on_circuits);

  // `relay` needs a peer ID. `wake` is called when the state changes, and must not call back.
  std::shared_ptr<const Reservation> reserve(Multiaddr relay, bool public_only,
                                             std::function<void()> wake);
  // Also true while we ask, because a relay's first circuit can overtake its answer.
  [[nodiscard]] bool has(const PeerId& relay) const;
  void handle_disconnected(ConnectionId connection, const Error& error, Instant now);

 private:
  using Weak = std::weak_ptr<Reservation>;

  void advance(Instant now);
  void publish();
  void ask(const Weak& weak, ConnectionId connection, Instant now);
  void finish(const Weak& weak, const Result<Duration>& lifetime, Instant now);

  Host* host_;
  std::function<std::time_t()> calendar_time_;
  std::function<void(std::vector<Multiaddr>)> on_circuits_;
  MessageProtocol hop_;
  std::vector<Weak> all_;
  Alarm alarm_{host_->alarms(), std::bind_front(&Reservations::advance, this)};
};

using Reservation = Reservations::Reservation;

}  // namespace dagferry::net
