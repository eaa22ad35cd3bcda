#pragma once

#include <unordered_map>

#include "s3/client.hpp"

namespace dagferry::s3 {

// What was lately heard of objects, so that a walk over many does not ask for each. Safe to use
// from several threads.
class StatusCache {
 public:
  explicit StatusCache(Client& client) : client_(&client) {}

  Result<std::optional<ObjectStatus>> fresh(const Url& url);
  // It may be half a minute old. After a few misses in one folder, it lists that.
  Result<std::optional<ObjectStatus>> recent(const Url& url, bool may_list);
  [[nodiscard]] std::optional<ObjectStatus> known(const Url& url);
  void note(const Url& url, const std::optional<ObjectStatus>& status);
  void clear();

 private:
  bool is_worth_listing(const Url& folder);

  Client* client_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::pair<ObjectStatus, Instant>> statuses_;
  std::string missed_folder_;
  int misses_ = 0;
};

}  // namespace dagferry::s3
