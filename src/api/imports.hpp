#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "dagferry/node.hpp"

namespace dagferry::api {

// Calls of Node::add() in the background, since hashing can outlast any HTTP request. Destroying
// this interrupts them. Safe to use from several threads.
class Imports {
 public:
  struct State {
    std::uint64_t number = 0;
    std::filesystem::path path;
    Progress progress;
    std::vector<std::string> warnings;
    // Set once it has ended.
    std::optional<Result<Added>> result;
  };

  explicit Imports(Node& node) : node_(&node) {}

  // Fails with `busy` if too many are running.
  Result<State> start(AddRequest request);
  // It ends soon after, with `interrupted`, unless it has ended already.
  Result<State> cancel(std::uint64_t number);
  // Those that are running and the last few that have ended, newest first.
  [[nodiscard]] std::vector<State> list() const;

 private:
  struct Import {
    State state;
    std::jthread thread;
  };

  void run(State& state, const AddRequest& request, const std::stop_token& stop);

  Node* node_;
  mutable std::mutex mutex_;
  std::uint64_t last_number_ = 0;
  std::list<Import> imports_;
};

}  // namespace dagferry::api
