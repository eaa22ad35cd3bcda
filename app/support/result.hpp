#pragma once

#include <fmt/core.h>

#include <exception>

#include "dagferry/error.hpp"

#define TRY DAGFERRY_TRY

namespace dagferry::app {

using dagferry::fail;

template <typename... Args>
std::unexpected<Error> fail(ErrorCode code, fmt::format_string<Args...> format,
                            const Args&... args) {
  return std::unexpected(Error{code, fmt::vformat(format, fmt::make_format_args(args...))});
}

// The error for what the standard library throws when it is out of memory, threads or descriptors.
Error error_of(const std::exception& exception);

}  // namespace dagferry::app
