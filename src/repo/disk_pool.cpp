#include "repo/disk_pool.hpp"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <utility>

namespace dagferry::repo {
namespace {

std::size_t processors_to_use() {
  static const std::size_t count = std::clamp(std::thread::hardware_concurrency(), 2U, 8U);
  return count;
}

}  // namespace

DiskPool::Task& DiskPool::Task::operator=(Task&& other) noexcept {
  cancel();
  pool_ = other.pool_;
  job_ = std::move(other.job_);
  return *this;
}

bool DiskPool::Task::is_done() const {
  return !job_ || job_->done.wait_for(std::chrono::seconds()) == std::future_status::ready;
}

void DiskPool::Task::wait() {
  const std::shared_ptr<Job> job = std::exchange(job_, nullptr);
  if (!job) return;
  if (pool_->withdraw(job)) job->work();
  job->done.get();
}

void DiskPool::Task::cancel() {
  const std::shared_ptr<Job> job = std::exchange(job_, nullptr);
  if (job && !pool_->withdraw(job)) job->done.wait();
}

std::size_t DiskPool::tasks_ahead(std::size_t bytes_each) {
  constexpr std::size_t bytes_to_spare = 8 << 20;
  return std::clamp(bytes_to_spare / bytes_each, processors_to_use(), 2 * processors_to_use());
}

void DiskPool::for_each(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto work_through = [&] {
    for (std::size_t at = next++; at < count; at = next++) work(at);
  };
  std::vector<Task> helpers;
  while (helpers.size() + 1 < std::min(count, processors_to_use()))
    helpers.push_back(start(work_through));
  work_through();
  for (Task& helper : helpers) helper.wait();
}

DiskPool::Task DiskPool::start(std::move_only_function<void()> work) {
  Task task;
  task.pool_ = this;
  const auto job = std::make_shared<Job>();
  // What the work has captured, such as an open file, is released before it counts as done.
  job->work = std::packaged_task<void()>(
      [work = std::move(work)]() mutable { std::exchange(work, nullptr)(); });
  job->done = job->work.get_future();
  {
    const std::scoped_lock lock(mutex_);
    queue_.push_back(job);
    task.job_ = job;
    if (queue_.size() > idle_threads_ && threads_.size() < threads_max_) {
      try {
        threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
      } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
        // The job is left for another thread, or for Task::wait().
      }
    }
  }
  has_jobs_.notify_one();
  return task;
}

bool DiskPool::withdraw(const std::shared_ptr<Job>& job) {
  const std::scoped_lock lock(mutex_);
  return std::erase(queue_, job) > 0;
}

void DiskPool::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_threads_;
    if (!has_jobs_.wait(lock, stop, [this] { return !queue_.empty(); })) return;
    --idle_threads_;
    const std::shared_ptr<Job> job = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    job->work();
    lock.lock();
  }
}

}  // namespace dagferry::repo
