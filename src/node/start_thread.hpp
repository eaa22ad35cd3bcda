#pragma once

#include <functional>
#include <thread>

#include "base/result.hpp"

namespace dagferry::detail {

inline Result<std::jthread> start_thread(std::function<void(const std::stop_token&)> run) {
  try {
    return std::jthread(std::move(run));
  } catch (const std::system_error& error) {
    return fail_system("cannot start a thread", error.code().value());
  }
}

}  // namespace dagferry::detail
