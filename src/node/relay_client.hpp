#pragma once

#include <thread>

#include "node/core.hpp"
#include "proto/routing/relay_finder.hpp"

namespace dagferry::detail {

// Keeps one call of serve() or send() reachable through relays. A thread of its own calls the
// application and writes to the repo, which the loop must not do.
class RelayClient {
 public:
  static constexpr std::size_t relays_max = 4;

  struct Config {
    std::vector<net::Multiaddr> relays;
    // If set and no relay is named, it looks for public ones, unless `addresses` need none.
    std::optional<RoutingOptions> routing;
    std::vector<net::Multiaddr> addresses;
    // Hears of relays that are lost, and of those that are gained later.
    std::function<void(std::string_view)> on_notice;
    std::function<void(std::string_view)> on_gained;
    // Hears the addresses that the relays give us, whenever they change.
    std::function<void(const std::vector<net::Multiaddr>&)> on_circuits;
  };

  // Fails with `invalid_argument` unless each can be dialled.
  static Result<std::vector<net::Multiaddr>> parse(const std::vector<std::string>& texts);
  // Null if there is no relay to use.
  static Result<std::unique_ptr<RelayClient>> start(Core& core, Config config);

  RelayClient(Core& core, Config config);
  RelayClient(const RelayClient&) = delete;
  RelayClient& operator=(const RelayClient&) = delete;
  ~RelayClient();

  [[nodiscard]] bool is_public() const { return config_.relays.empty(); }
  // Blocks until each named relay has been tried once, or the search has come to rest. Fails, with
  // the cause, if no relay holds a reservation then. It goes on trying in any case.
  Result<void> await(const std::stop_token& stop);
  // Until this is called, the callbacks hear nothing of what await() returns.
  void report_from_now();

 private:
  // A relay by its address, or the search for public ones. Each is absent until its first outcome.
  using States = std::map<std::string, std::optional<Result<void>>>;

  void wake();
  void run(const std::stop_token& stop);
  void report(const States& before, const States& now) const;
  [[nodiscard]] std::vector<net::Multiaddr> recall() const;
  void remember(const std::vector<net::Multiaddr>& relays) const;

  Core* core_;
  std::shared_ptr<Network> network_;
  Config config_;
  // Stands for the DHT in which the remembered relays were found.
  std::string dht_key_;
  // Only the loop's thread uses these two.
  std::vector<std::shared_ptr<const net::Reservation>> reservations_;
  std::unique_ptr<routing::RelayFinder> finder_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool is_awake_ = true;
  bool is_reporting_ = false;
  States states_;
  std::jthread thread_;
};

}  // namespace dagferry::detail
