#pragma once

#include <functional>
#include <memory>

#include "base/result.hpp"

namespace dagferry::runtime {

// Threads, started as they are needed, that run tasks in the order given. The state machines bound
// how many tasks there can be.
class Workers {
 public:
  explicit Workers(std::size_t threads_max);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  // Waits for the tasks that are running, and drops the others.
  ~Workers();

  // Makes sure of one thread, so that no task can be left without any.
  Result<void> start();
  // Only after start(). If no further thread can be started, the task waits for a running one.
  void submit(std::move_only_function<void()> task);
  // Drops the tasks that wait. Those that are running go on, and the destructor ignores them.
  void abandon();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace dagferry::runtime
