#include "base/result.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace dagferry {

std::string_view to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
      return "invalid_argument";
    case ErrorCode::unsupported:
      return "unsupported";
    case ErrorCode::corrupt:
      return "corrupt";
    case ErrorCode::not_found:
      return "not_found";
    case ErrorCode::exists:
      return "exists";
    case ErrorCode::unsafe_name:
      return "unsafe_name";
    case ErrorCode::source_changed:
      return "source_changed";
    case ErrorCode::disk_full:
      return "disk_full";
    case ErrorCode::io:
      return "io";
    case ErrorCode::repo_in_use:
      return "repo_in_use";
    case ErrorCode::limit:
      return "limit";
    case ErrorCode::unreachable:
      return "unreachable";
    case ErrorCode::wrong_peer:
      return "wrong_peer";
    case ErrorCode::disconnected:
      return "disconnected";
    case ErrorCode::timeout:
      return "timeout";
    case ErrorCode::rejected:
      return "rejected";
    case ErrorCode::busy:
      return "busy";
    case ErrorCode::peer_failed:
      return "peer_failed";
    case ErrorCode::protocol:
      return "protocol";
    case ErrorCode::interrupted:
      return "interrupted";
    case ErrorCode::cancelled:
      return "cancelled";
    case ErrorCode::broken_pipe:
      return "broken_pipe";
    case ErrorCode::unavailable:
      return "unavailable";
  }
  return "unknown";
}

std::unexpected<Error> fail(std::string_view context, const Error& cause) {
  return fail(cause.code, "{}: {}", context, cause.message);
}

std::unexpected<Error> fail_system(std::string_view action, int error_number) {
  ErrorCode code = ErrorCode::io;
  if (error_number == ENOSPC || error_number == EDQUOT || error_number == EFBIG) {
    code = ErrorCode::disk_full;
  } else if (error_number == ENOENT) {
    code = ErrorCode::not_found;
  } else if (error_number == EEXIST) {
    code = ErrorCode::exists;
  } else if (error_number == EPIPE) {
    code = ErrorCode::broken_pipe;
  }
  return fail(code, "{}: {}", action, std::generic_category().message(error_number));
}

std::unexpected<Error> fail_interrupted() { return fail(ErrorCode::interrupted, "interrupted"); }

void ensure(bool holds, const char* invariant) {
  if (holds) return;
  fmt::print(stderr, "dagferry: internal error, expected that {}\n", invariant);
  std::abort();
}

}  // namespace dagferry
