#pragma once

#include "base/alarm.hpp"
#include "proto/routing/system.hpp"

namespace dagferry::routing {

// Asks several systems for providers at once, and looks up those that come without an address. Each
// system gets an equal share of the providers and of the turns, so a flood from one hides no other.
class Search final : public ProviderSearch {
 public:
  static constexpr std::size_t peer_lookups_max = 4;
  static constexpr Duration peer_lookup_timeout = std::chrono::seconds(15);

  Search(Alarm::Queue& alarms, Systems systems, const Cid& cid, net::PeerId self,
         std::function<void()> wake, Instant now);

  std::optional<Provider> poll() override;
  [[nodiscard]] bool is_done() const override;
  [[nodiscard]] std::string describe() const override;

 private:
  enum class State : std::uint8_t { lacks_address, is_looked_up, is_ready, was_polled };

  struct Entry {
    Provider provider;
    State state = State::lacks_address;
  };

  struct Origin {
    std::unique_ptr<Query> query;
    std::string description;
    bool has_named_any = false;
    // Those that it was the first to name.
    std::vector<net::PeerId> peers;
  };

  struct PeerLookup {
    Instant deadline;
    std::vector<std::unique_ptr<Query>> queries;
  };

  void advance(Instant now);
  void add(Provider provider, std::size_t origin);
  void merge(Entry& entry, Provider other);
  // False once the look-up has ended.
  bool advance_lookup(const net::PeerId& peer, PeerLookup& lookup, Instant now);
  void start_lookups(Instant now);
  // The next peer in this state, with the origins taking turns.
  Entry* next_in(State state, std::size_t& turn);
  [[nodiscard]] std::string describe(const Origin& origin) const;

  Systems systems_;
  net::PeerId self_;
  std::function<void()> wake_;
  Instant deadline_;
  Alarm alarm_;
  std::vector<Origin> origins_;
  std::map<net::PeerId, Entry> entries_;
  std::map<net::PeerId, PeerLookup> lookups_;
  std::size_t poll_turn_ = 0;
  std::size_t lookup_turn_ = 0;
  bool has_news_ = false;
  bool has_ended_ = false;
};

}  // namespace dagferry::routing
