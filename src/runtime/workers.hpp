#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace dagferry::runtime {

// Threads, started as they are needed, that run tasks in the order given. The state machines bound
// how many tasks there can be.
class Workers {
 public:
  explicit Workers(std::size_t threads_max) : threads_max_(threads_max) {}
  // Waits for the tasks that are running, and drops the others.
  ~Workers() = default;

  void submit(std::move_only_function<void()> task);

 private:
  void start_thread();
  void work(const std::stop_token& stop);

  std::size_t threads_max_;
  std::size_t idle_threads_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::move_only_function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace dagferry::runtime
