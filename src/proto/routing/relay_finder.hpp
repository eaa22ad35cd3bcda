#pragma once

#include "net/relay/reservations.hpp"
#include "proto/routing/dht_lookup.hpp"

namespace dagferry::routing {

// Keeps reservations at a few of the public DHT's servers, most of which are relays. It asks those
// that are closest to our own ID, so that the load of many nodes spreads evenly.
class RelayFinder {
 public:
  static constexpr std::size_t relays_wanted = 2;
  // A relay that has failed is tried again while there is room, because tickets name it.
  static constexpr std::size_t relays_max = 4;
  // Between look-ups. It doubles with each in a row that leaves too few relays.
  static constexpr Duration backoff_min = std::chrono::seconds(5);
  static constexpr Duration backoff_max = std::chrono::minutes(10);

  // `known` relays are tried first. `wake` is called when anything may have changed, and must not
  // call back.
  RelayFinder(std::shared_ptr<Dht> dht, net::Reservations& reservations,
              const std::vector<net::Multiaddr>& known, std::function<void()> wake);

  // Those that hold a reservation now.
  [[nodiscard]] std::vector<net::Multiaddr> relays() const;
  // Set once it has enough relays, or has tried all of its first look-up. Fails if it has none.
  [[nodiscard]] std::optional<Result<void>> state() const;

 private:
  struct Relay {
    std::shared_ptr<const net::Reservation> reservation;
    bool was_held = false;
  };

  void advance(Instant now);
  void look_up(Instant now);
  void add_candidate(const Provider& peer);

  std::shared_ptr<Dht> dht_;
  net::Reservations* reservations_;
  std::function<void()> wake_;
  Alarm alarm_;
  std::vector<Relay> relays_;
  std::deque<net::Multiaddr> candidates_;
  std::unique_ptr<DhtLookup> lookup_;
  std::size_t lookup_count_ = 0;
  Instant lookup_due_ = Instant::min();
  Duration backoff_{};
  bool is_settled_ = false;
  std::string last_trouble_;
};

}  // namespace dagferry::routing
