#pragma once

#include "base/alarm.hpp"
#include "net/http_client.hpp"
#include "proto/routing/system.hpp"

namespace dagferry::routing {

// The client of one server of /routing/v1, or of a gateway that is asked for IPNS records.
class DelegatedRouter final : public System {
 public:
  // Of one answer. What came within these limits is used.
  static constexpr Duration timeout = std::chrono::seconds(30);
  static constexpr std::size_t answer_bytes_max = 1 << 20;
  static constexpr std::size_t peers_max = 256;

  enum class Role : std::uint8_t { router, indexer, gateway };

  struct Config {
    // Without /routing/v1 or a closing slash.
    std::string url;
    // An indexer knows only providers, and a gateway only names.
    Role role = Role::router;
    // The user did not name it, so it must itself have a public address.
    bool is_built_in = false;
    std::string ca_file;
  };

  DelegatedRouter(Alarm::Queue& alarms, std::function<net::HttpClient&()> http, Config config)
      : alarms_(&alarms), http_(std::move(http)), config_(std::move(config)) {}

  std::unique_ptr<Query> ask(const Question& question, std::function<void()> wake,
                             Instant now) override;

 private:
  Alarm::Queue* alarms_;
  std::function<net::HttpClient&()> http_;
  Config config_;
};

}  // namespace dagferry::routing
