#include "net/quic/assertions.hpp"

#include <cstdio>
#include <cstdlib>

namespace dagferry::net::quic {
namespace {

thread_local int assertion_scopes = 0;

}  // namespace

AssertionScope::AssertionScope() { ++assertion_scopes; }
AssertionScope::~AssertionScope() { --assertion_scopes; }

// It takes the place of the C library's handler. The label is needed because that one is declared
// as never throwing. C code has unwind tables, so the exception passes through it.
// NOLINTNEXTLINE(misc-use-internal-linkage): shared libraries call it.
[[gnu::weak, gnu::visibility("default")]] void fail_assertion(
    const char* condition, const char* file, unsigned line,
    const char* function) __asm__("__assert_fail");

void fail_assertion(const char* condition, const char* file, unsigned line, const char* function) {
  if (assertion_scopes > 0) throw FailedAssertion{condition};  // NOLINT(hicpp-exception-baseclass)
  std::ignore =
      std::fprintf(stderr, "%s:%u: %s: Assertion `%s' failed.\n", file, line, function, condition);
  std::abort();
}

}  // namespace dagferry::net::quic
