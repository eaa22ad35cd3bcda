#pragma once

#include "proto/routing/dht.hpp"

namespace dagferry::routing {

// One walk towards a key: it asks the closest peers that it knows, and they name closer ones.
class DhtLookup final : public Query {
 public:
  static constexpr Duration timeout = std::chrono::seconds(40);
  // Kademlia's alpha.
  static constexpr std::size_t parallel_requests = 10;
  // Many peers are dead. One that has taken this long, and longer than the others did on average,
  // is still heard, but the walk goes on as if it had failed.
  static constexpr Duration slow_after_min = std::chrono::milliseconds(500);
  // The walk's end waits this long for such a peer, or three times as long as the others took.
  static constexpr Duration patience_min = std::chrono::seconds(2);
  // Against peers that keep naming new ones.
  static constexpr std::size_t requests_max = 400;

  DhtLookup(std::shared_ptr<Dht> dht, const Question& question, std::function<void()> wake,
            Instant now);

  // The closest peers that have answered, up to Dht::bucket_size.
  [[nodiscard]] std::vector<Provider> closest() const;

 private:
  struct Candidate {
    enum class State : std::uint8_t { new_one, asked, answered, failed };

    Provider peer;
    State state = State::new_one;
    std::shared_ptr<DhtMessenger::Exchange> exchange;
    // Other addresses that were named for it, to try if the first fail.
    std::vector<net::Multiaddr> spare;
    bool has_used_spare = false;
  };

  [[nodiscard]] std::string subject() const override;
  void advance(Instant now);
  void collect(Candidate& candidate, Instant now);
  void handle_reply(DhtMessage reply);
  void add(Provider peer);
  // Returns when the last request that still matters will have had its time.
  Instant ask_closest(Instant now);
  void finish();

  std::shared_ptr<Dht> dht_;
  DhtMessage request_;
  std::function<void()> wake_;
  Instant deadline_;
  std::map<Distance, Candidate> candidates_;
  std::size_t request_count_ = 0;
  std::size_t reply_count_ = 0;
  Duration reply_time_sum_{};
  std::optional<Error> first_error_;
  Alarm alarm_;
};

}  // namespace dagferry::routing
