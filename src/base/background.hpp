#pragma once

#include <future>
#include <system_error>

namespace dagferry {

// For work that only saves time. The future is not valid if no thread could be had. Destroying it
// waits for the work.
template <typename Work>
std::future<std::invoke_result_t<Work>> try_in_background(Work work) {
  try {
    return std::async(std::launch::async, std::move(work));
  } catch (const std::system_error&) {
    return {};
  }
}

}  // namespace dagferry
