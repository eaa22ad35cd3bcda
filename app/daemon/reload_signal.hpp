#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <utility>

namespace dagferry::app {

// Carries SIGHUP to the command that it is meant for. Several in a row count as one.
class ReloadSignal {
 public:
  void raise() {
    const std::scoped_lock lock(mutex_);
    raised_ = true;
    changed_.notify_all();
  }

  bool take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(raised_, false);
  }

  // False if the stop came.
  bool wait(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [this] { return raised_; });
    return !stop.stop_requested() && std::exchange(raised_, false);
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool raised_ = false;
};

}  // namespace dagferry::app
