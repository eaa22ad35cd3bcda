// How dagferry reports failure: by value, with a code for programs and a sentence for people.
#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

// Yields the value of a Result, or returns its error from the enclosing function. Needs GCC or
// Clang.
#define DAGFERRY_TRY(...)                                    \
  __extension__({                                            \
    auto try_result = (__VA_ARGS__);                         \
    if (!try_result) [[unlikely]]                            \
      return std::unexpected(std::move(try_result).error()); \
    ::dagferry::detail::unwrap(std::move(try_result));       \
  })

namespace dagferry {

// Later releases may add codes, so give every switch a default.
enum class ErrorCode : std::uint8_t {
  invalid_argument,  // A CID, address, selector or option is mistyped or contradicts another.
  unsupported,       // Valid, but it needs a hash, codec or protocol that dagferry lacks.
  corrupt,           // Bytes that do not parse, or do not match their hash.
  not_found,         // No such root, path or file.
  exists,            // The destination is in the way.
  unsafe_name,       // A name in the DAG could lead outside the destination.
  source_changed,    // A file changed after it was added or shared.
  disk_full,         // No space, quota or file size left.
  io,                // Any other failure of the operating system.
  repo_in_use,       // Another process owns the repo.
  limit,             // A stated limit on size, nesting or work was passed.
  unreachable,       // No connection could be made.
  wrong_peer,        // The address is answered by a peer with another ID.
  disconnected,      // The connection was lost.
  timeout,           // The peer is connected but made no progress by the deadline.
  rejected,          // The peer refused the request.
  busy,              // The peer has too many requests.
  peer_failed,       // The peer gave up on the request.
  protocol,          // The peer broke the protocol.
  interrupted,       // Stopped by the caller.
  cancelled,         // Either side ended the transfer for good.
  broken_pipe,       // The reader of a stream has closed it.
  unavailable,       // The object store or the database refuses, or does not answer.
};

// The enumerator's name, as it appears in JSON output.
std::string_view to_string(ErrorCode code);

struct Error {
  ErrorCode code;
  // One line that names the cause. Names and text from peers are escaped, so it is safe to print.
  std::string message;
};

template <typename T>
using Result = std::expected<T, Error>;

// Puts `context` in front of an error's message.
[[gnu::cold]] std::unexpected<Error> fail(std::string_view context, const Error& cause);
// "<action>: <the system's own text>", with a code that follows from `error_number`.
[[gnu::cold]] std::unexpected<Error> fail_system(std::string_view action, int error_number);
// For work that a stop has ended.
std::unexpected<Error> fail_interrupted();

namespace detail {

template <typename T, typename E>
T unwrap(std::expected<T, E>&& result) {
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace detail

}  // namespace dagferry
