#include "runtime/workers.hpp"

namespace dagferry::runtime {

Workers::Workers(std::size_t count) {
  while (threads_.size() < count) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

void Workers::submit(std::move_only_function<void()> task) {
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  wake_.notify_one();
}

void Workers::work(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] {
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  });
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stop.stop_requested() || !tasks_.empty(); });
    if (stop.stop_requested()) return;
    std::move_only_function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace dagferry::runtime
