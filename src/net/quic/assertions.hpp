// Debian builds ngtcp2 with its assertions on, and a peer can make some of them fail. That must
// cost the peer its connection, and not us the process.
#pragma once

#include "base/result.hpp"

namespace dagferry::net::quic {

struct FailedAssertion {
  const char* condition;
};

// While one lives, an assert() that fails on this thread throws FailedAssertion.
class AssertionScope {
 public:
  AssertionScope();
  AssertionScope(const AssertionScope&) = delete;
  AssertionScope& operator=(const AssertionScope&) = delete;
  ~AssertionScope();
};

// After an error, the objects that `call` has worked on may only be destroyed.
template <typename Call>
Result<std::invoke_result_t<Call>> catch_assertion(const Call& call) {
  try {
    const AssertionScope scope;
    return call();
  } catch (const FailedAssertion& failed) {
    return fail(ErrorCode::disconnected, "the QUIC library gave up, because it expected {}",
                failed.condition);
  }
}

}  // namespace dagferry::net::quic
