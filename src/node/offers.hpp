#pragma once

#include <map>
#include <mutex>

#include "node/hosting.hpp"
#include "store/index.hpp"

namespace dagferry::detail {

// What the node serves at this moment: the sum of all calls of serve() that are in force. Safe to
// use from several threads.
class Offers {
 public:
  struct Offer {
    store::Shares shares;
    // Also all that is added to the repo.
    bool includes_added = false;
    std::function<void(std::string_view)> on_notice;
    Hosting hosting;
  };
  using Id = std::uint64_t;

  Id add(Offer offer);
  // The offer's on_notice is not called after this returns.
  void remove(Id id);
  // Fails if an older offer has other settings, unless these are the default ones.
  [[nodiscard]] Result<void> check_agrees(const Hosting& hosting, Id id = UINT64_MAX) const;
  void set_hosting(Id id, Hosting hosting);
  void add_to_repo(const store::Shares& added);

  [[nodiscard]] bool empty() const;
  [[nodiscard]] std::shared_ptr<const store::Shares> shares() const;
  // That of the oldest offer that has any but the default.
  [[nodiscard]] std::shared_ptr<const Hosting> hosting() const;
  // A notice that was given lately is not repeated.
  void notify(const std::string& notice);

 private:
  void sum_up();

  // Held while a callback runs, and never by the loop's thread.
  std::recursive_mutex notice_mutex_;
  std::set<std::string> noticed_;
  mutable std::mutex mutex_;
  std::map<Id, Offer> offers_;
  Id last_id_ = 0;
  store::Shares added_;
  std::shared_ptr<const store::Shares> shares_ = std::make_shared<const store::Shares>();
  std::shared_ptr<const Hosting> hosting_ = std::make_shared<const Hosting>();
};

}  // namespace dagferry::detail
