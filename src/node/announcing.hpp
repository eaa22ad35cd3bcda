#pragma once

#include <thread>

#include "node/core.hpp"

namespace dagferry::detail {

// Announces the roots of one call of serve(), for as long as anyone may fetch them. A thread of its
// own reads the catalog and calls the application, which the loop must not do.
class Announcing {
 public:
  // Fails with `invalid_argument` if the options leave no DHT.
  static Result<void> check(Network& network, const RoutingOptions& options);
  // `addresses` are those that peers can dial.
  static Result<std::unique_ptr<Announcing>> start(Core& core, ServedSet::Id offer,
                                                   const ServeOptions& options,
                                                   const std::vector<net::Multiaddr>& addresses);

  Announcing(Core& core, ServedSet::Id offer, const ServeOptions& options);
  Announcing(const Announcing&) = delete;
  Announcing& operator=(const Announcing&) = delete;
  ~Announcing();

  void set_circuits(const std::vector<net::Multiaddr>& circuits);

 private:
  void run(const std::stop_token& stop);
  Result<void> update_roots();
  void report(const Result<std::string>& news);

  Core* core_;
  std::shared_ptr<Network> network_;
  ServedSet::Id offer_;
  std::function<void(std::string_view)> on_notice_;
  std::function<void(std::string_view)> on_announced_;
  bool is_public_ = false;
  std::optional<bool> was_open_;
  // Only the loop's thread uses them.
  std::vector<std::unique_ptr<routing::Announcer>> announcers_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Result<std::string>> reports_;
  std::jthread thread_;
};

}  // namespace dagferry::detail
