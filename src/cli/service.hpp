#pragma once

#include <mutex>

#include "http/admin_port.hpp"

namespace dagferry::cli {

// What the commands that run in a repo's owner share. Safe to use from several threads.
class Service {
 public:
  Service(Node& node, std::string repo) : node_(&node), repo_(std::move(repo)), api_(node) {}

  Node& node() { return *node_; }
  // Absolute.
  [[nodiscard]] const std::string& repo() const { return repo_; }
  http::Api& api() { return api_; }

  // Opens the port, or shares the one that an earlier `serve` has at the same place. It stays open
  // for as long as anyone holds it.
  Result<std::shared_ptr<http::AdminPort>> open_admin(const http::Endpoint& endpoint,
                                                      const http::AdminPort::Rules& rules);

 private:
  Node* node_;
  std::string repo_;
  http::Api api_;
  std::mutex mutex_;
  std::weak_ptr<http::AdminPort> admin_;
};

}  // namespace dagferry::cli
