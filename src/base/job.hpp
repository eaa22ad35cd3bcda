#pragma once

#include <functional>
#include <memory>

#include "base/time.hpp"

namespace dagferry {

// Work that a state machine cannot do on its own thread, because it hashes or touches the disk.
struct Job {
  // Runs on any thread, and touches only what the job owns. Empty if it is done already.
  std::move_only_function<void()> work;
  // Runs afterwards on the thread that owns the state machine.
  std::move_only_function<void(Instant now)> done;
};

// A job whose `done` gets what `work` has returned, and the time.
template <typename Work, typename Done>
Job make_job(Work work, Done done) {
  const auto result = std::make_shared<std::invoke_result_t<Work>>();
  return {[work = std::move(work), result]() mutable { *result = work(); },
          [done = std::move(done), result](Instant now) mutable { done(std::move(*result), now); }};
}

// Takes jobs. It must not run them before it returns.
using JobQueue = std::function<void(Job)>;

}  // namespace dagferry
