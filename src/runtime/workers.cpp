#include "runtime/workers.hpp"

namespace dagferry::runtime {

void Workers::submit(std::move_only_function<void()> task) {
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    if (tasks_.size() > idle_threads_ && threads_.size() < threads_max_) start_thread();
  }
  wake_.notify_one();
}

void Workers::start_thread() {
  try {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  } catch (const std::system_error&) {
    // Those that there are get to it later.
    if (threads_.empty()) throw;
  }
}

void Workers::work(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] {
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  });
  while (true) {
    std::unique_lock lock(mutex_);
    ++idle_threads_;
    wake_.wait(lock, [&] { return stop.stop_requested() || !tasks_.empty(); });
    --idle_threads_;
    if (stop.stop_requested()) return;
    std::move_only_function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace dagferry::runtime
