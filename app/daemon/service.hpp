#pragma once

#include <mutex>

#include "api/admin_port.hpp"

namespace dagferry::app {

// What the commands that run in a repo's owner share. Safe to use from several threads.
class Service {
 public:
  Service(Node& node, std::string repo) : node_(&node), repo_(std::move(repo)), api_(node) {}

  Node& node() { return *node_; }
  // Absolute.
  [[nodiscard]] const std::string& repo() const { return repo_; }
  api::Api& api() { return api_; }

  // Opens the port, or shares the one that an earlier `serve` has at the same place. It stays open
  // for as long as anyone holds it.
  Result<std::shared_ptr<api::AdminPort>> open_admin(const api::Endpoint& endpoint,
                                                     const api::AdminPort::Rules& rules);

 private:
  Node* node_;
  std::string repo_;
  api::Api api_;
  std::mutex mutex_;
  std::weak_ptr<api::AdminPort> admin_;
};

}  // namespace dagferry::app
