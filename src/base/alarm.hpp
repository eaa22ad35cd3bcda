#pragma once

#include <functional>
#include <map>

#include "base/time.hpp"

namespace dagferry {

// Runs the next step of a state machine at a time of its choice. An input only rings the alarm, so
// no step runs within another. Destroying it cancels it.
class Alarm {
 public:
  // All the alarms of one owner. It must outlive them.
  class Queue {
   public:
    void handle_timeout(Instant now);
    [[nodiscard]] Instant poll_timeout() const {
      return due_.empty() ? never : due_.begin()->first;
    }

   private:
    friend class Alarm;
    std::multimap<Instant, Alarm*> due_;
  };

  // The step may destroy the alarm.
  Alarm(Queue& queue, std::function<void(Instant now)> step)
      : queue_(&queue), step_(std::move(step)), place_(queue.due_.end()) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() { cancel(); }

  // An earlier time that is set already holds.
  void set(Instant time);
  void ring() { set(Instant::min()); }
  // For a part of the state machine, which must not outlive it.
  std::function<void()> ringer() {
    return [this] { ring(); };
  }

 private:
  void cancel();

  Queue* queue_;
  std::function<void(Instant)> step_;
  std::multimap<Instant, Alarm*>::iterator place_;
};

}  // namespace dagferry
