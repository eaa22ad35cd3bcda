#pragma once

#include "net/http_client.hpp"
#include "proto/routing/announcer.hpp"
#include "proto/routing/name_search.hpp"

namespace dagferry::routing {

// Finds providers and names through delegated routers and DHTs, and announces roots. It owns no
// socket, thread or clock, and contacts nobody until it is asked to. It must outlive all that it
// makes, and the host's input. Options must have passed check_options().
class Router final : public ProviderFinder {
 public:
  struct Config {
    // If these name no network either, it is none.
    RoutingOptions defaults;
    // Only to check the expiry of IPNS records.
    std::function<CalendarTime()> calendar = [] { return CalendarTime(); };
  };

  struct NameRequest {
    Target target;
    RoutingOptions options;
    // The URLs of gateways that are asked for records too, and the certificates to trust for them.
    std::vector<std::string> gateways;
    std::string ca_file;
    // Gets public_notice(), if the name needs the public network. It must not call back.
    std::function<void(std::string)> on_notice = [](const auto&) {};
    // Called once, never at once.
    std::function<void(Result<Target>)> on_done;
  };

  // `http` is called when a router is first asked.
  Router(net::Host& host, std::function<net::HttpClient&()> http, Config config);
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;

  void set_defaults(RoutingOptions defaults) { config_.defaults = std::move(defaults); }
  // For DNSLink.
  void set_resolver(net::TextResolver& dns) { dns_ = &dns; }

  [[nodiscard]] bool can_search(const RoutingOptions& options) const override;
  [[nodiscard]] std::string public_notice(const RoutingOptions& options) const override;
  std::unique_ptr<ProviderSearch> find_providers(const Cid& cid, const RoutingOptions& options,
                                                 std::function<void()> wake, Instant now) override;
  std::unique_ptr<NameSearch> resolve(NameRequest request, Instant now);
  // For Announcers: the public one, the one on the LAN, both or none.
  std::vector<std::shared_ptr<Dht>> dhts(const RoutingOptions& options);

  void handle_timeout(Instant now) { alarms_.handle_timeout(now); }
  [[nodiscard]] Instant poll_timeout() const { return alarms_.poll_timeout(); }

 private:
  Systems systems(const RoutingOptions& options);
  std::shared_ptr<Dht> dht_with(bool is_public, std::vector<Provider> bootstrap);

  net::Host* host_;
  std::function<net::HttpClient&()> http_;
  Config config_;
  net::TextResolver* dns_ = nullptr;
  Alarm::Queue alarms_;
  DhtMessenger public_messenger_{*host_, alarms_, Dht::public_protocol};
  DhtMessenger lan_messenger_{*host_, alarms_, Dht::lan_protocol};
  // By their bootstrap peers, so that one command's DHT is never mixed with another's.
  std::map<std::string, std::shared_ptr<Dht>> dhts_;
};

}  // namespace dagferry::routing
