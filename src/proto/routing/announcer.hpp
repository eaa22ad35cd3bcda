#pragma once

#include <set>

#include "proto/routing/dht_lookup.hpp"

namespace dagferry::routing {

// Keeps provider records for a set of roots in one DHT. While there are any, it also stays
// connected to the peers that are closest to our own ID, because they are asked for our addresses.
// Destroying it ends that, but a record cannot be withdrawn.
class Announcer {
 public:
  // Go keeps a record for 48 h and its addresses for 24 h, but the peers that hold it come and go.
  static constexpr Duration renew_interval = std::chrono::hours(12);
  // After a failure. It doubles with each in a row.
  static constexpr Duration backoff_min = std::chrono::seconds(5);
  static constexpr Duration backoff_max = std::chrono::minutes(10);
  static constexpr std::size_t walks_max = 4;
  // The closest peers are looked up anew this often, or when half of them are lost.
  static constexpr Duration neighbours_interval = std::chrono::minutes(10);
  static constexpr Duration neighbours_check_interval = std::chrono::seconds(30);

  struct Config {
    // Where we listen, without /p2p.
    std::vector<net::Multiaddr> addresses;
    // Asked before each record is sent, since the roots may have been closed a moment ago.
    std::function<bool()> is_allowed = [] { return true; };
    // Hears when all roots are announced, and of the first failure in a row. It must not call back.
    std::function<void(const Result<std::string>&)> on_report = [](const auto&) {};
  };

  Announcer(std::shared_ptr<Dht> dht, Config config)
      : dht_(std::move(dht)),
        config_(std::move(config)),
        alarm_(dht_->alarms(), std::bind_front(&Announcer::advance, this)) {}

  // New roots go ahead of renewals.
  void set_roots(const std::vector<Cid>& roots);
  // Our addresses through relays. One that the records lack makes them all due.
  void set_circuits(std::vector<net::Multiaddr> circuits);

 private:
  // A root's multihash.
  using Key = std::string;

  struct Walk {
    std::unique_ptr<DhtLookup> lookup;
    std::vector<std::shared_ptr<DhtMessenger::Exchange>> offers;
  };

  void advance(Instant now);
  // True once the walk has ended.
  Result<bool> advance_walk(const Key& key, Walk& walk);
  void handle_outcome(const Key& key, const Result<bool>& outcome, Instant now);
  void keep_neighbours(Instant now);
  [[nodiscard]] Result<std::vector<net::Multiaddr>> addresses_for(
      const std::vector<Provider>& peers) const;

  std::shared_ptr<Dht> dht_;
  Config config_;
  Alarm alarm_;
  std::vector<net::Multiaddr> circuits_;
  std::map<Key, Cid> roots_;
  // Each root is in one of these two.
  std::set<std::pair<Instant, Key>> due_;
  std::map<Key, Walk> walks_;
  Duration backoff_{};
  Instant paused_until_ = Instant::min();
  // Since the last report.
  std::size_t announced_count_ = 0;
  std::vector<net::Multiaddr> announced_addresses_;

  std::unique_ptr<DhtLookup> own_lookup_;
  std::vector<net::PeerId> neighbours_;
  Instant neighbours_due_ = Instant::min();
  Instant neighbours_check_due_ = Instant::min();
};

}  // namespace dagferry::routing
