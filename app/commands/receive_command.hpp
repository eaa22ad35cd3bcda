#pragma once

#include <condition_variable>
#include <thread>

#include "commands/commands.hpp"
#include "daemon/log.hpp"

namespace dagferry::app {

// Runs the command of --on-receive for each delivery, one at a time, on a thread of its own.
//
// A command outlives this process. It holds the lock of a file in the repo, and writes its
// transfer's ID there when it ends, so the next process waits for it and does not run it again.
class ReceiveCommand {
 public:
  // The references must outlive it.
  ReceiveCommand(const Context& context, Log& log) : context_(&context), log_(&log) {}

  // An empty command runs nothing. Safe to call from any thread, as is wake().
  void set(std::string command);
  // For when a push has arrived.
  void wake();
  // It runs until the thread is destroyed, which leaves a command that has begun running.
  [[nodiscard]] std::jthread start(Serving serving);

 private:
  // False if no delivery is pending.
  Result<bool> run_next(const Serving& serving, const std::string& command,
                        const std::stop_token& stop);
  Result<int> spawn(const std::string& command, const Delivery& delivery, int lock) const;
  // Fails with `interrupted` if it is stopped first.
  Result<void> sleep(std::chrono::milliseconds time, const std::stop_token& stop);

  const Context* context_;
  Log* log_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::string command_;
  bool is_woken_ = false;
};

}  // namespace dagferry::app
