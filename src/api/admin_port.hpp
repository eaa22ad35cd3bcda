#pragma once

#include <mutex>
#include <set>

#include "api/api.hpp"
#include "api/server.hpp"

namespace dagferry::api {

// The admin API on TCP, where anyone may knock: also a web page in the operator's own browser.
class AdminPort {
 public:
  struct Rules {
    std::string token;
    // In lower case. Beside localhost, and the name and the address that it listens on.
    std::set<std::string> hosts;

    bool operator==(const Rules&) const = default;
  };

  // `api` must outlive it.
  static Result<std::shared_ptr<AdminPort>> open(const Endpoint& endpoint, Api& api, Rules rules);
  AdminPort(Api& api, Endpoint wanted, Rules rules)
      : api_(&api), wanted_(std::move(wanted)), rules_(std::move(rules)) {}

  // For the requests from now on.
  void set_rules(Rules rules);
  Rules rules();

  [[nodiscard]] bool is_at(const Endpoint& endpoint) const {
    return endpoint == wanted_ || endpoint == server_->endpoint();
  }
  [[nodiscard]] const Endpoint& endpoint() const { return server_->endpoint(); }
  [[nodiscard]] std::string url() const { return endpoint().url(); }

 private:
  Response handle(const Request& request);
  [[nodiscard]] bool is_our_host(const Request& request, const Rules& rules) const;

  Api* api_;
  Endpoint wanted_;
  std::mutex mutex_;
  Rules rules_;
  std::unique_ptr<Server> server_;
};

}  // namespace dagferry::api
