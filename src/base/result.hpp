#pragma once

#include <fmt/core.h>

#include <utility>

#include "dagferry/error.hpp"

// Yields the value of a Result, or returns its error from the enclosing function.
#define TRY(...)                                             \
  __extension__({                                            \
    auto try_result = (__VA_ARGS__);                         \
    if (!try_result) [[unlikely]]                            \
      return std::unexpected(std::move(try_result).error()); \
    ::dagferry::unwrap(std::move(try_result));               \
  })

namespace dagferry {

template <typename T, typename E>
T unwrap(std::expected<T, E>&& result) {
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

template <typename... Args>
Error make_error(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
[[gnu::cold]] std::unexpected<Error> fail(ErrorCode code, fmt::format_string<Args...> format,
                                          Args&&... args) {
  return std::unexpected(make_error(code, format, std::forward<Args>(args)...));
}

// Puts `context` in front of an error's message.
[[gnu::cold]] std::unexpected<Error> fail(std::string_view context, const Error& cause);

// "<action>: <the system's own text>", with a code that follows from `error_number`.
[[gnu::cold]] std::unexpected<Error> fail_system(std::string_view action, int error_number);

// For a broken invariant of ours. Input from peers and users gets an Error instead.
void ensure(bool holds, const char* invariant);

}  // namespace dagferry
