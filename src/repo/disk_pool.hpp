#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace dagferry::repo {

// A bounded number of threads, started as they are needed, for disk work that overlaps a writer's
// or an import's own. A task that no thread has begun is run by whoever waits for it. So the pool
// cannot deadlock, and a thread that cannot be started costs only time. Each user bounds how many
// tasks it has. Safe to use from several threads.
class DiskPool {
  struct Job {
    std::packaged_task<void()> work;
    std::future<void> done;
  };

 public:
  // Destroying a task drops it if it has not begun, and otherwise waits for it.
  class Task {
   public:
    // Counts as done.
    Task() = default;
    Task(Task&&) noexcept = default;
    Task& operator=(Task&& other) noexcept;
    ~Task() { cancel(); }

    [[nodiscard]] bool is_done() const;
    // Passes on an exception, such as std::bad_alloc, that the work has thrown.
    void wait();

   private:
    friend class DiskPool;

    void cancel();

    DiskPool* pool_ = nullptr;
    std::shared_ptr<Job> job_;
  };

  // The threads mostly wait for the disk, so there may be more of them than processors.
  static constexpr std::size_t threads_default = 16;

  explicit DiskPool(std::size_t threads_max = threads_default) : threads_max_(threads_max) {}

  // How many tasks that each hold this much to keep under way, for work that the processors bound.
  static std::size_t tasks_ahead(std::size_t bytes_each);

  // The pool must outlive the task.
  [[nodiscard]] Task start(std::move_only_function<void()> work);
  // Calls `work` with each number below `count`, on all processors, and waits for that.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& work);

 private:
  void serve(const std::stop_token& stop);
  // False if a thread has already taken the job.
  bool withdraw(const std::shared_ptr<Job>& job);

  std::size_t threads_max_;
  std::mutex mutex_;
  std::condition_variable_any has_jobs_;
  std::deque<std::shared_ptr<Job>> queue_;
  std::size_t idle_threads_ = 0;
  // Last, so that they end first.
  std::vector<std::jthread> threads_;
};

}  // namespace dagferry::repo
