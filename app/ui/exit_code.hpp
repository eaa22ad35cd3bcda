#pragma once

namespace dagferry::app {

inline constexpr int exit_ok = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_usage = 2;
inline constexpr int exit_partial = 3;
// Of `diff`, as in diff(1).
inline constexpr int exit_different = 1;
inline constexpr int exit_trouble = 2;
inline constexpr int exit_interrupted = 130;
// The process then ends by SIGPIPE, which a shell shows as this number.
inline constexpr int exit_broken_pipe = 141;

}  // namespace dagferry::app
