#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

namespace dagferry::api {

// Counts one response for as long as it lives. It must not outlive its Permits.
using Permit = std::shared_ptr<void>;

// Bounds the responses that are being streamed. Safe to use from several threads.
class Permits {
 public:
  // Null if there are too many.
  Permit acquire(const std::string& client, std::size_t per_client_max, std::size_t total_max) {
    std::unique_lock lock(mutex_);
    if (clients_.size() >= total_max || clients_.count(client) >= per_client_max) return nullptr;
    const auto entry = clients_.insert(client);
    lock.unlock();
    return {this, [this, entry](void*) {
              const std::scoped_lock again(mutex_);
              clients_.erase(entry);
            }};
  }

 private:
  std::mutex mutex_;
  std::multiset<std::string> clients_;
};

}  // namespace dagferry::api
