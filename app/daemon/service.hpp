#pragma once

#include <mutex>

#include "api/api.hpp"

namespace dagferry::app {

// What the commands that run in a repo's owner share. Safe to use from several threads.
class Service {
 public:
  Service(Node& node, std::string repo, std::string catalog)
      : node_(&node), repo_(std::move(repo)), catalog_(std::move(catalog)), api_(node) {}

  Node& node() { return *node_; }
  // Absolute.
  [[nodiscard]] const std::string& repo() const { return repo_; }
  api::SocketApi& api() { return api_; }

  // Fails if a command asks for another store or catalog than the owner was given.
  [[nodiscard]] Result<void> check_storage(const StorageOptions& wanted) const;

  // Opens the port, or shares the one that an earlier `serve` has at the same place. It stays open
  // for as long as anyone holds it.
  Result<std::shared_ptr<AdminServer>> open_admin(const HttpOptions& options,
                                                  const AdminAccess& access);

 private:
  Node* node_;
  std::string repo_;
  std::string catalog_;
  api::SocketApi api_;
  std::mutex mutex_;
  std::weak_ptr<AdminServer> admin_;
  HttpOptions admin_options_;
};

}  // namespace dagferry::app
