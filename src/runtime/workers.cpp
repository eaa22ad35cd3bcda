#include "runtime/workers.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace dagferry::runtime {

struct Workers::State : std::enable_shared_from_this<State> {
  explicit State(std::size_t most) : threads_max(most) { threads.reserve(most); }

  // With the mutex held.
  Result<void> add_thread() {
    try {
      threads.emplace_back([self = shared_from_this()] { self->work(); });
    } catch (const std::system_error& error) {
      return fail_system("cannot start a thread", error.code().value());
    }
    return {};
  }

  void work() {
    std::unique_lock lock(mutex);
    while (true) {
      wake.wait(lock, [this] { return stopped || !tasks.empty(); });
      if (stopped) return;
      auto task = std::move(tasks.front());
      tasks.pop_front();
      ++busy_threads;
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      --busy_threads;
    }
  }

  // Returns the threads, which end after their present tasks.
  std::vector<std::thread> stop() {
    const std::scoped_lock lock(mutex);
    stopped = true;
    wake.notify_all();
    return std::exchange(threads, {});
  }

  std::size_t threads_max;
  std::mutex mutex;
  std::condition_variable wake;
  std::deque<std::move_only_function<void()>> tasks;
  std::vector<std::thread> threads;
  std::size_t busy_threads = 0;
  bool stopped = false;
};

Workers::Workers(std::size_t threads_max) : state_(std::make_shared<State>(threads_max)) {}

Workers::~Workers() {
  for (std::thread& thread : state_->stop()) thread.join();
}

Result<void> Workers::start() {
  const std::scoped_lock lock(state_->mutex);
  return state_->threads.empty() ? state_->add_thread() : Result<void>();
}

void Workers::submit(std::move_only_function<void()> task) {
  State& state = *state_;
  {
    const std::scoped_lock lock(state.mutex);
    if (state.stopped) return;
    state.tasks.push_back(std::move(task));
    const std::size_t wanted = std::min(state.busy_threads + state.tasks.size(), state.threads_max);
    if (state.threads.size() < wanted) std::ignore = state.add_thread();
  }
  state.wake.notify_one();
}

void Workers::abandon() {
  for (std::thread& thread : state_->stop()) thread.detach();
}

}  // namespace dagferry::runtime
