#include "waiting.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <thread>
#include <utility>

#include "dagferry/text.hpp"

namespace dagferry::python {
namespace {

// Threads that the work starts inherit this. So Python's signals interrupt none of the library's
// system calls, and SIGPIPE and SIGXFSZ are errors whatever the program has made of them.
void block_signals() {
  sigset_t signals;
  ::sigfillset(&signals);
  for (const int fault : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) ::sigdelset(&signals, fault);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

class Worker {
 public:
  explicit Worker(const Work& work)
      : thread_([this, &work](const std::stop_token& stop) { run(work, stop); }) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    if (thread_.joinable()) without_gil([this] { thread_ = {}; });
  }

  // Returns whether the work has ended.
  bool tick(nb::handle on_tick) {
    constexpr std::chrono::milliseconds interval{50};
    bool has_ended = false;
    std::optional<Progress> progress;
    std::optional<Transfer> started;
    without_gil([&] {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, interval, [this] { return has_ended_ || started_; });
      has_ended = has_ended_;
      progress = std::exchange(progress_, std::nullopt);
      started = std::exchange(started_, std::nullopt);
      lock.unlock();
      if (has_ended) thread_.join();
    });
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    on_tick(to_python(progress), to_python(notices_.take()),
            started ? nb::cast(*std::move(started)) : nb::none(), has_ended);
    return has_ended;
  }

  void raise_if_failed() const {
    if (thrown_) std::rethrow_exception(thrown_);
    if (!result_) raise(result_.error());
  }

 private:
  void run(const Work& work, const std::stop_token& stop) {
    block_signals();
    try {
      result_ = work({.on_progress = [this](const Progress& progress) { set_progress(progress); },
                      .on_notice = [this](std::string_view notice) { notices_.add(notice); },
                      .stop = stop,
                      .on_start = [this](const Transfer& transfer) { set_started(transfer); }});
    } catch (...) {
      thrown_ = std::current_exception();
    }
    {
      const std::scoped_lock lock(mutex_);
      has_ended_ = true;
    }
    changed_.notify_one();
  }

  void set_progress(const Progress& progress) {
    const std::scoped_lock lock(mutex_);
    progress_ = progress;
  }

  void set_started(const Transfer& transfer) {
    const std::scoped_lock lock(mutex_);
    started_ = transfer;
    changed_.notify_one();
  }

  Notices notices_;
  Result<void> result_;
  std::exception_ptr thrown_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Progress> progress_;
  std::optional<Transfer> started_;
  bool has_ended_ = false;
  std::jthread thread_;
};

}  // namespace

void without_gil(const std::function<void()>& action) {
  PyThreadState* state = PyEval_SaveThread();
  action();
  try {
    PyEval_RestoreThread(state);
  } catch (const abi::__forced_unwind&) {
    // An interpreter that is exiting ends a daemon thread here, and unwinding it would abort.
    while (true) ::pause();
  }
}

void wait_for(nb::handle on_tick, const Work& work) {
  Worker worker(work);
  while (!worker.tick(on_tick)) continue;
  worker.raise_if_failed();
}

void Notices::add(std::string_view notice) {
  constexpr std::size_t notices_max = 1000;
  const std::scoped_lock lock(mutex_);
  if (notices_.size() < notices_max) {
    notices_.emplace_back(notice);
  } else {
    ++dropped_;
  }
}

std::vector<std::string> Notices::take() {
  const std::scoped_lock lock(mutex_);
  if (dropped_ > 0) notices_.push_back("dropped " + count_of(std::exchange(dropped_, 0), "notice"));
  return std::exchange(notices_, {});
}

}  // namespace dagferry::python
