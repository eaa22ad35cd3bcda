#pragma once

#include "base/alarm.hpp"
#include "dagferry/transfer.hpp"
#include "net/text_resolver.hpp"
#include "proto/routing/ipns.hpp"
#include "proto/routing/system.hpp"

namespace dagferry::routing {

// Follows IPNS records and DNSLinks from a name to a CID. Destroying it cancels it.
class NameSearch {
 public:
  // For the whole chain.
  static constexpr Duration timeout = std::chrono::seconds(45);
  static constexpr std::size_t depth_max = 32;
  // A key's newest record is taken once all have answered, or so many valid ones have come, or the
  // first has waited for so long.
  static constexpr std::size_t records_enough = 16;
  static constexpr Duration wait_for_newer = std::chrono::seconds(5);

  struct Config {
    Systems systems;
    net::TextResolver* dns = nullptr;
    std::function<CalendarTime()> calendar;
    // Called before the systems are first asked, which a DNSLink may not need.
    std::function<void()> on_asking = [] {};
    // Called once, never at once. It may destroy the search.
    std::function<void(Result<Target>)> on_done;
  };

  // The result has a root, and the paths of the chain in front of the target's own.
  NameSearch(Alarm::Queue& alarms, Config config, Target target, Instant now);

 private:
  struct Origin {
    std::unique_ptr<Query> query;
    // Why its last record was refused.
    std::string refusal;
  };

  // The look-up of one name of the chain.
  struct Step {
    std::optional<net::PeerId> key;
    std::vector<Origin> origins;
    std::optional<IpnsRecord> best;
    std::size_t record_count = 0;
    Instant enough_at = never;
    std::optional<Result<std::vector<std::string>>> text;
  };

  void advance(Instant now);
  // True once the target has a root.
  Result<bool> follow(Instant now);
  void start_step(Instant now);
  // Both give nothing while they wait.
  Result<std::optional<Target>> poll_key(Instant now);
  Result<std::optional<Target>> poll_domain(Instant now);

  Config config_;
  Target target_;
  Instant deadline_;
  std::size_t depth_ = 0;
  Alarm alarm_;
  std::shared_ptr<Step> step_;
  bool has_ended_ = false;
};

}  // namespace dagferry::routing
