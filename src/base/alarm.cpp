#include "base/alarm.hpp"

#include <utility>

namespace dagferry {

void Alarm::Queue::handle_timeout(Instant now) {
  while (poll_timeout() <= now) {
    Alarm& alarm = *due_.begin()->second;
    alarm.cancel();
    const std::function<void(Instant)> step = alarm.step_;
    step(now);
  }
}

void Alarm::set(Instant time) {
  if (time >= (place_ == queue_->due_.end() ? never : place_->first)) return;
  cancel();
  place_ = queue_->due_.emplace(time, this);
}

void Alarm::cancel() {
  if (place_ != queue_->due_.end()) queue_->due_.erase(std::exchange(place_, queue_->due_.end()));
}

}  // namespace dagferry
