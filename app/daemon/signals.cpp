#include "daemon/signals.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <future>
#include <thread>

namespace dagferry::app {
namespace {

// The repo survives a kill at any moment, so leaving early only costs the latest progress.
constexpr timespec orderly_stop_timeout{.tv_sec = 30};
constexpr std::chrono::milliseconds last_report_wait{200};

sigset_t signal_set(bool with_hangup) {
  sigset_t signals{};
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  if (with_hangup) sigaddset(&signals, SIGHUP);
  return signals;
}

[[noreturn]] void leave_at_once(const Arguments& arguments) {
  std::future<void> reporting;
  // The report has its own thread, because a write to a terminal can block. It is lost without one.
  std::ignore = catching([&] {
    reporting = std::async(std::launch::async, [&arguments] {
      Console console(STDOUT_FILENO, STDERR_FILENO, arguments.json, {});
      console.finish(report_failure(arguments, console, fail_interrupted().error()));
    });
    reporting.wait_for(last_report_wait);
    return exit_interrupted;
  });
  std::_Exit(exit_interrupted);
}

}  // namespace

void listen_for_signals(Caller& caller, const Arguments& arguments) {
  const sigset_t signals = signal_set(is_daemon(arguments.command));
  const std::stop_source stop;
  caller.stop = stop.get_token();
  const auto listen = [signals, stop, arguments, reload = caller.reload] {
    for (int number = 0; ::sigwait(&signals, &number) == 0 && number == SIGHUP;) reload->raise();
    stop.request_stop();
    const sigset_t second = signal_set(false);
    while (::sigtimedwait(&second, nullptr, &orderly_stop_timeout) < 0 && errno == EINTR) continue;
    leave_at_once(arguments);
  };
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    std::thread(listen).detach();
  } catch (const std::exception&) {
    // With no thread to take them, the signals must keep their default action.
    ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    throw;
  }
}

}  // namespace dagferry::app
