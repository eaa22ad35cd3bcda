#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace dagferry::runtime {

// Threads that run tasks in the order given. The state machines bound how many there can be.
class Workers {
 public:
  explicit Workers(std::size_t count);
  // Waits for the tasks that are running, and drops the others.
  ~Workers() = default;

  void submit(std::move_only_function<void()> task);

 private:
  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::move_only_function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace dagferry::runtime
