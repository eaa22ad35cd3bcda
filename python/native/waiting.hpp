// How Python waits for the library. No thread of the library ever takes the GIL, so none can be
// caught by the interpreter's exit.
#pragma once

#include <mutex>

#include "values.hpp"

namespace dagferry::python {

using Work = std::function<Result<void>(const Watch&)>;

// `action` must not throw.
void without_gil(const std::function<void()>& action);

// Runs `work` on a new thread, and raises its error. Meanwhile the caller's thread handles signals
// and calls `on_tick`, twenty times a second and once at the end. If either raises, the work is
// stopped and awaited first.
void wait_for(nb::handle on_tick, const Work& work);

// What the library's threads have to say, until Python takes it. Safe to use from several threads.
class Notices {
 public:
  void add(std::string_view notice);
  std::vector<std::string> take();

 private:
  std::mutex mutex_;
  std::vector<std::string> notices_;
  std::uint64_t dropped_ = 0;
};

}  // namespace dagferry::python
