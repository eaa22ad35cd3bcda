#pragma once

#include <fmt/core.h>

#include <utility>

#include "dagferry/error.hpp"

#define TRY DAGFERRY_TRY

namespace dagferry {

template <typename... Args>
Error make_error(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
[[gnu::cold]] std::unexpected<Error> fail(ErrorCode code, fmt::format_string<Args...> format,
                                          Args&&... args) {
  return std::unexpected(make_error(code, format, std::forward<Args>(args)...));
}

// For a broken invariant of ours. Input from peers and users gets an Error instead.
void ensure(bool holds, const char* invariant);

}  // namespace dagferry
